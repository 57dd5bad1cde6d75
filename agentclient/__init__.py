"""Gymnasium environments that run in an envserver, and learners that train on them.

The names here, `agentclient.sb3` and `agentclient.cluster` are public. The modules behind them
are not.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from agentclient import cluster
from agentclient.connection import Tls
from agentclient.env import RemoteEnv, make
from agentclient.errors import (
    AccessDeniedError,
    EnvCrashedError,
    EnvError,
    EnvRaisedError,
    EnvTimeoutError,
    RefusedError,
    RemoteError,
    RunError,
    ServerUnavailableError,
    SessionClosedError,
)
from agentclient.launching import launch
from agentclient.vector import RemoteVectorEnv, make_vec
from envserver.wire.spaces import OpaqueSpace

__all__ = [
    "AccessDeniedError",
    "EnvCrashedError",
    "EnvError",
    "EnvRaisedError",
    "EnvTimeoutError",
    "OpaqueSpace",
    "RefusedError",
    "RemoteEnv",
    "RemoteError",
    "RemoteVectorEnv",
    "RunError",
    "ServerUnavailableError",
    "SessionClosedError",
    "Tls",
    "cluster",
    "launch",
    "make",
    "make_vec",
]

# These need torch, so they are imported on first use, and `import *` leaves them out.
_LEARNING = {
    "train": "training",
    "Progress": "progress",
    "load": "trained",
    "TrainedPolicy": "trained",
}

if TYPE_CHECKING:
    from agentclient.learn.progress import Progress as Progress
    from agentclient.learn.trained import TrainedPolicy as TrainedPolicy
    from agentclient.learn.trained import load as load
    from agentclient.learn.training import train as train
else:

    def __getattr__(name: str) -> Any:
        if name not in _LEARNING:
            raise AttributeError(f"module 'agentclient' has no attribute {name!r}")
        return getattr(importlib.import_module(f"agentclient.learn.{_LEARNING[name]}"), name)


gymnasium.register(
    "Remote-v0",
    entry_point="agentclient.env:make_by_id",
    vector_entry_point="agentclient:make_vec",
    order_enforce=False,
    disable_env_checker=True,
)
