"""Commands other than steps, built the same way for a single environment and for a vector."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from agentclient.errors import RefusedError
from agentclient.worker import pack
from envserver.wire import WireError, values
from envserver.wire import envserver_pb2 as pb


def reset(rows: Sequence[int], seeds: list[Any], options: list[Any]) -> pb.Command:
    def unless_empty(items: list[Any], what: str) -> bytes:
        return b"" if all(item is None for item in items) else pack(items, what)

    return pb.Command(
        reset=pb.Reset(
            rows=rows,
            seeds=unless_empty(seeds, "the seed"),
            options=unless_empty(options, "the reset options"),
        )
    )


def render(rows: Sequence[int]) -> pb.Command:
    return pb.Command(render=pb.Render(rows=rows))


def attribute(
    rows: Sequence[int], verb: pb.Attribute.Verb, name: str, arguments: Any = None
) -> pb.Command:
    if not isinstance(name, str) or not name.isidentifier():
        raise RefusedError(f"{name!r} is not the name of an attribute")
    packed = b"" if arguments is None else pack(arguments, f"the value for {name}")
    return pb.Command(attribute=pb.Attribute(rows=rows, name=name, verb=verb, arguments=packed))


class SideReader:
    """Reads side messages, and warns once for each info value that arrives as its repr."""

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def read(self, packed: bytes) -> dict[str, Any]:
        side = values.unpack(packed)
        if type(side) is not dict:
            raise WireError("a side message is not a map")
        for name in side.get("replaced", ()):
            if name not in self._warned:
                self._warned.add(name)
                warnings.warn(f"{name} is not plain data, so it arrives as its repr", stacklevel=2)
        return side
