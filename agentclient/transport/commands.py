"""Commands other than steps, built the same way for a single environment and for a vector."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from agentclient.errors import RefusedError
from agentclient.recording import Recording
from agentclient.transport.worker import pack
from envserver.recordings import files
from envserver.text.escaping import one_line
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.info_table import read_table, table_codec
from envserver.wire.encoding.objects import Encoding


def reset(
    encoding: Encoding, rows: Sequence[int], seeds: list[Any] | None, options: list[Any] | None
) -> pb.Reset:
    def unless_empty(items: list[Any] | None, what: str) -> bytes:
        is_empty = not items or all(item is None for item in items)
        return b"" if is_empty else pack(encoding, items, what)

    return pb.Reset(
        rows=rows,
        seeds=unless_empty(seeds, "the seed"),
        options=unless_empty(options, "the reset options"),
    )


def attribute(
    encoding: Encoding,
    rows: Sequence[int],
    verb: pb.Attribute.Verb,
    name: str,
    arguments: Any = None,
) -> pb.Command:
    if not isinstance(name, str) or not all(map(str.isidentifier, name.split("."))):
        raise RefusedError(f"{name!r} is not the name of an attribute")
    packed = b"" if arguments is None else pack(encoding, arguments, f"the value for {name}")
    return pb.Command(attribute=pb.Attribute(rows=rows, name=name, verb=verb, arguments=packed))


def _is_list(value: Any, kind: type, count: int | None = None) -> bool:
    return (
        type(value) is list
        and count in (None, len(value))
        and all(isinstance(each, kind) for each in value)
    )


def _are_finals(finals: Any, count: int) -> bool:
    return type(finals) is dict and all(
        at in range(count) and _is_list(each, object, 2) and isinstance(each[1], dict)
        for at, each in finals.items()
    )


# Of a side message's entries, given the number of environments that it is about.
_FORMS: dict[str, Callable[[Any, int], bool]] = {
    "infos": lambda infos, count: _is_list(infos, dict, count),
    "batched_infos": lambda infos, count: isinstance(infos, dict),
    "finals": _are_finals,
    "leaves": lambda leaves, count: (
        type(leaves) is dict and all(_is_list(each, object, count) for each in leaves.values())
    ),
    "replaced": lambda names, count: _is_list(names, str),
}


def read_values(encoding: Encoding, packed: bytes, count: int | None) -> list[Any]:
    """The answer to a command that names `count` environments."""
    found: list[Any] = encoding.unpack(packed)
    if type(found) is not list or count not in (None, len(found)):
        raise WireError("an answer has no value for each environment")
    return found


class SideReader:
    """Reads side messages, and warns once for each info value that arrives as its repr."""

    def __init__(self, encoding: Encoding) -> None:
        self._unpack = encoding.unpack
        self._warned: set[str] = set()
        self.one_row: Any = None  # The core's reader, for the form of the last table of one row.

    def read(self, packed: bytes, count: int) -> dict[str, Any]:
        """Of an answer for `count` environments. Its `table` becomes a Table."""
        if count == 1 and self.one_row and (info := self.one_row.only_info(packed)):
            return {"infos": [info]}
        side = self._unpack(packed)
        if type(side) is not dict:
            raise WireError("a side message is not a map")
        for key in side.keys() & _FORMS.keys():
            if not _FORMS[key](side[key], count):
                raise WireError(f"a side message's {key} has the wrong form")
        for name in side.get("replaced", ()):
            if name not in self._warned:
                self._warned.add(name)
                warnings.warn(
                    f"{one_line(name)} is not plain data, so it arrives as its repr", stacklevel=2
                )
        if "table" in side:
            side["table"] = read_table(side["table"], count)
            if count == 1:
                self.one_row = table_codec(side["table"], 1)
        return side


def excerpt(rows: Sequence[int]) -> pb.Command:
    return pb.Command(excerpt=pb.Excerpt(rows=rows))


def read_recording(data: Any) -> Recording:
    """One value of the answer to `excerpt`."""
    if type(data) is not bytes:
        raise WireError("a recording is not bytes")
    return Recording(files.from_bytes(data))


def replay(rows: Sequence[int], recordings: Sequence[Any], steps: Any = None) -> pb.Replay:
    for each in recordings:
        if not isinstance(each, Recording):
            raise RefusedError(f"replay takes a Recording, not a {type(each).__name__}")
        if steps is not None and steps not in range(len(each) + 1):
            raise RefusedError(
                f"steps must be from 0 to the recording's {len(each)}, not {steps!r}"
            )
    return pb.Replay(rows=rows, recordings=[each._up_to(steps) for each in recordings])
