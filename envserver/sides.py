"""A worker's side messages: reading a client's, and writing its own whatever an info holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from envserver.failures import RefusedError, UnsendableError
from envserver.wire import WireError, values

_DEEPEST_MENDED = 16


def read_side(side: bytes) -> dict[Any, Any]:
    found = values.unpack_request(side)
    if type(found) is not dict:
        raise RefusedError("a side message must be a map")
    return found


def pack_side(side: dict[str, Any]) -> bytes:
    """Pack a result's side message. An info value that is not plain data becomes its repr."""
    try:
        return values.pack(side)
    except WireError:
        pass
    replaced: list[str] = []
    for holder, key in _infos_in(side):
        holder[key] = sendable(holder[key], "info", replaced)
    try:
        return values.pack(side | {"replaced": list(dict.fromkeys(replaced))})
    except WireError as error:
        raise UnsendableError(
            None, f"returned an observation or reward in which {error}"
        ) from error


def _infos_in(side: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    yield from ((side, key) for key in ("info", "batched_infos") if key in side)
    yield from ((side["infos"], position) for position in range(len(side.get("infos", ()))))
    yield from ((final, 1) for final in side.get("finals", {}).values())


def sendable(value: Any, name: str, replaced: list[str], depth: int = 0) -> Any:
    """`value`, with a repr for each entry that cannot be packed. Their names join `replaced`."""
    try:
        values.pack([[[[value]]]])  # It must still fit at its depth in the side message.
    except WireError:
        if isinstance(value, Mapping) and depth < _DEEPEST_MENDED:
            return {
                sendable(key, name, replaced, _DEEPEST_MENDED): sendable(
                    item, f"{name}[{_repr(key)}]", replaced, depth + 1
                )
                for key, item in value.items()
            }
        replaced.append(name)
        return _repr(value)
    return value


def _repr(value: Any) -> str:
    try:
        return repr(value)
    except Exception:
        return object.__repr__(value)
