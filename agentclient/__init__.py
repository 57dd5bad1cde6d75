"""Gymnasium environments that run in an envserver, and learners that train on them.

What is listed in `__all__`, and `agentclient.sb3`, is public. The modules behind it are not.
"""

from __future__ import annotations

import gymnasium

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
    "ServerUnavailableError",
    "SessionClosedError",
    "Tls",
    "launch",
    "make",
    "make_vec",
]

gymnasium.register(
    "Remote-v0",
    entry_point="agentclient:make",
    vector_entry_point="agentclient:make_vec",
    order_enforce=False,
    disable_env_checker=True,
)
