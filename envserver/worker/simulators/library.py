"""A simulator in a shared library, which is loaded into the worker."""

from __future__ import annotations

import ctypes
import functools
from pathlib import Path

from envserver.worker.errors import RefusedError
from envserver.worker.simulators.channel import Channel, require_version
from envserver.worker.simulators.messages import HEADER


@functools.cache
def _load(path: str) -> ctypes.CDLL:
    file = Path(path).expanduser()
    if not file.is_file():
        raise RefusedError(f"there is no file {path}")
    try:
        library = ctypes.CDLL(str(file.resolve()))
    except OSError as error:
        raise RefusedError(str(error)) from None
    if not hasattr(library, "envserver_version"):
        raise RefusedError(
            "it is no environment: it needs ENVSERVER_LIBRARY or ENVSERVER_CLASS from envserver.h"
        )
    require_version(library.envserver_version())
    library.envserver_new.restype = library.envserver_answer.restype = ctypes.c_void_p
    library.envserver_answer.argtypes = (
        ctypes.c_void_p,
        ctypes.c_int,
        ctypes.c_char_p,
        ctypes.c_size_t,
    )
    return library


class Library(Channel):
    def __init__(self, path: str) -> None:
        self.functions = _load(path)
        self.handle = self.functions.envserver_new()

    def _exchange(self, kind: str, data: bytes) -> tuple[int, bytes]:
        if not self.handle:
            raise RefusedError("the environment has been closed")
        address = self.functions.envserver_answer(self.handle, ord(kind), data, len(data))
        answer, size = HEADER.unpack(ctypes.string_at(address, HEADER.size))
        return answer, ctypes.string_at(address + HEADER.size, size)

    def close(self) -> None:
        handle, self.handle = self.handle, None
        if handle:
            self.functions.envserver_answer(handle, ord("Q"), b"", 0)
