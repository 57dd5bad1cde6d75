"""What every `make` does with its arguments before it opens a session."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from agentclient.errors import RefusedError
from agentclient.transport.tokens import ADDRESS_VARIABLE
from agentclient.transport.worker import pack
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.objects import CLIENT_PLAIN

DEFAULT_ADDRESS = "127.0.0.1:50051"

Kwargs = Mapping[str, Any]


def address_or_default(address: str | None) -> str:
    return os.environ.get(ADDRESS_VARIABLE) or DEFAULT_ADDRESS if address is None else address


def pack_kwargs(env_kwargs: Kwargs | Sequence[Kwargs] | None, num_envs: int) -> list[pb.Kwargs]:
    """For `Open.env_kwargs`."""
    each = [env_kwargs or {}] if env_kwargs is None or isinstance(env_kwargs, Mapping) else None
    if each is None and isinstance(env_kwargs, list | tuple) and len(env_kwargs) == num_envs:
        each = list(env_kwargs)
    if each is None or not all(
        isinstance(one, Mapping) and all(type(name) is str for name in one) for one in each
    ):
        raise RefusedError(
            f"env_kwargs must be a dict of names, or a list of {num_envs} such dicts"
        )
    return [
        pb.Kwargs(values={k: pack(CLIENT_PLAIN, v, f"the argument {k}") for k, v in one.items()})
        for one in (each if any(each) else [])
    ]
