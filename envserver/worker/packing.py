"""How this worker packs values for its client, and unpacks its client's."""

from __future__ import annotations

from typing import Any

from envserver.wire import WireError
from envserver.wire.encoding.objects import WORKER_OBJECTS, WORKER_PLAIN, Encoding
from envserver.worker.errors import RefusedError

_encoding = WORKER_PLAIN


def allow_objects() -> None:
    """For a worker of a drop-in vector, whose only client is its own program."""
    global _encoding
    _encoding = WORKER_OBJECTS


def pack(value: Any) -> bytes:
    return _encoding.pack(value)


def unpack(data: bytes) -> Any:
    try:
        return _encoding.unpack(data)
    except WireError as error:
        raise RefusedError(str(error)) from None


def is_plain_data(value: Any) -> bool:
    return can_pack(value, WORKER_PLAIN)


def can_pack(value: Any, encoding: Encoding | None = None) -> bool:
    try:
        (encoding or _encoding).pack(
            [[[[value]]]]
        )  # It must still fit at its depth in a side message.
    except WireError:
        return False
    return True
