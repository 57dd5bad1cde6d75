"""Gymnasium environments that run in an envserver, and learners that train on them.

The names here, `agentclient.aio`, `agentclient.sb3` and `agentclient.cluster` are public. The
modules behind them are not.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from agentclient.async_vector import AsyncVectorEnv
from agentclient.errors import (
    AccessDeniedError,
    EnvCrashedError,
    EnvError,
    EnvRaisedError,
    EnvTimeoutError,
    RefusedError,
    RemoteError,
    ReplayError,
    RunError,
    ServerUnavailableError,
    SessionClosedError,
)
from agentclient.recording import Recording, RecordingError
from agentclient.servers.launching import launch
from agentclient.stepping.snapshots import Snapshot
from agentclient.stepping.transitions import Transitions
from agentclient.vector_env import RemoteVectorEnv
from envserver.wire.encoding.spaces import OpaqueSpace

__all__ = [
    "AccessDeniedError",
    "AsyncVectorEnv",
    "EnvCrashedError",
    "EnvError",
    "EnvRaisedError",
    "EnvTimeoutError",
    "Evaluation",
    "OpaqueSpace",
    "Recording",
    "RecordingError",
    "RefusedError",
    "RemoteEnv",
    "RemoteError",
    "RemoteVectorEnv",
    "ReplayError",
    "RunError",
    "ServerUnavailableError",
    "SessionClosedError",
    "Snapshot",
    "Tls",
    "Transitions",
    "aio",
    "cluster",
    "evaluate",
    "launch",
    "make",
    "make_vec",
]

# Imported on first use, so that a drop-in vector loads no gRPC. Those that need torch or PettingZoo
# are also left out of `import *`.
_LAZY = {
    "make": "env",
    "RemoteEnv": "env",
    "make_vec": "vector",
    "Tls": "transport.connection",
    "train": "learn.training.api",
    "Progress": "learn.training.progress",
    "load": "learn.inference.trained_policy",
    "TrainedPolicy": "learn.inference.trained_policy",
    "evaluate": "evaluating.api",
    "Evaluation": "evaluating.results",
    "make_parallel_vec": "parallel_vector",
    "make_aec": "multi_agent",
    "make_parallel": "multi_agent",
}

if TYPE_CHECKING:
    from agentclient import aio, cluster
    from agentclient.env import RemoteEnv, make
    from agentclient.evaluating.api import evaluate
    from agentclient.evaluating.results import Evaluation
    from agentclient.learn.inference.trained_policy import TrainedPolicy as TrainedPolicy
    from agentclient.learn.inference.trained_policy import load as load
    from agentclient.learn.training.api import train as train
    from agentclient.learn.training.progress import Progress as Progress
    from agentclient.multi_agent import make_aec as make_aec
    from agentclient.multi_agent import make_parallel as make_parallel
    from agentclient.parallel_vector import make_parallel_vec as make_parallel_vec
    from agentclient.transport.connection import Tls
    from agentclient.vector import make_vec
else:

    def __getattr__(name: str) -> Any:
        if name in ("aio", "cluster"):
            return importlib.import_module(f"agentclient.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module 'agentclient' has no attribute {name!r}")
        return getattr(importlib.import_module(f"agentclient.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


gymnasium.register(
    "Remote-v0",
    entry_point="agentclient.env:make_by_id",
    vector_entry_point="agentclient:make_vec",
    order_enforce=False,
    disable_env_checker=True,
)
