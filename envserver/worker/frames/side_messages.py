"""A worker's side messages: reading a client's, and writing its own whatever an info holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from envserver.wire import WireError
from envserver.worker import packing
from envserver.worker.errors import RefusedError, UnsendableError

_DEEPEST_MENDED = 16


def read_side(side: bytes) -> dict[Any, Any]:
    found = packing.unpack(side)
    if type(found) is not dict:
        raise RefusedError("a side message must be a map")
    return found


def pack_side(side: dict[str, Any]) -> bytes:
    """Pack a result's side message. An info value that is not plain data becomes its repr."""
    try:
        return packing.pack(side)
    except WireError:
        pass
    replaced: list[str] = []
    for holder, key in _infos_in(side):
        holder[key] = sendable(holder[key], "info", replaced)
    try:
        return packing.pack(side | {"replaced": list(dict.fromkeys(replaced))})
    except WireError as error:
        raise UnsendableError(
            None, f"returned an observation or reward in which {error}"
        ) from error


def _infos_in(side: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    yield from ((side, key) for key in ("info", "batched_infos") if key in side)
    yield from ((side["infos"], position) for position in range(len(side.get("infos", ()))))
    yield from ((final, 1) for final in side.get("finals", {}).values())


def sendable(
    value: Any,
    name: str,
    replaced: list[str],
    can_pack: Callable[[Any], bool] = packing.can_pack,
    depth: int = 0,
) -> Any:
    """`value`, with a repr for each entry that cannot be packed. Their names join `replaced`."""
    if can_pack(value):
        return value
    if isinstance(value, Mapping) and depth < _DEEPEST_MENDED:
        return {
            sendable(key, name, replaced, can_pack, _DEEPEST_MENDED): sendable(
                item, f"{name}[{_repr(key)}]", replaced, can_pack, depth + 1
            )
            for key, item in value.items()
        }
    replaced.append(name)
    return _repr(value)


def _repr(value: Any) -> str:
    try:
        return repr(value)
    except Exception:
        return object.__repr__(value)
