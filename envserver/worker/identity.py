"""How a forked process tells its host who it is."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

from envserver.wire.plan import MARK_VARIABLE


def set_mark(mark: str) -> None:
    """In place, because /proc shows a forked process's environment as it was at the last exec."""
    assert len(mark) == len(os.environ[MARK_VARIABLE])
    ctypes.memmove(_address_of_mark(), mark.encode(), len(mark))
    os.environ[MARK_VARIABLE] = mark


@functools.cache  # Only the first answer points at what /proc shows.
def _address_of_mark() -> Any:
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    return getenv(MARK_VARIABLE.encode())
