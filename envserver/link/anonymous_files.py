"""Files without a name, which two processes share and nobody has to remove."""

from __future__ import annotations

import ctypes
import fcntl
import os
import sys
import tempfile

# Linux's own numbers. The Pythons of conda-forge and uv are built for an older C library, and so
# lack `os.memfd_create` and these constants.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SEAL, _F_SEAL_SHRINK = 1033, 1, 2
_PUNCH_HOLE = 3  # With FALLOC_FL_KEEP_SIZE, as it must be.

_libc = ctypes.CDLL(None, use_errno=True)


def anonymous_file() -> int:
    """Its descriptor. On Linux the file is memory, and nobody can shrink it."""
    if sys.platform != "linux":
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())
    descriptor: int = _libc.memfd_create(b"envserver", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    # Touching a page that the other end has cut off would be a SIGBUS.
    fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_SEAL)
    return descriptor


def reserve(descriptor: int, start: int, end: int) -> None:
    """Claim that part of the file. Out of memory is an error now, and not a SIGBUS later."""
    if sys.platform == "linux":
        os.posix_fallocate(descriptor, start, end - start)
    elif os.fstat(descriptor).st_size < end:
        os.pwrite(descriptor, b"\0", end - 1)  # Unlike ftruncate, it cannot undo a peer's growth.


def release(descriptor: int, start: int, size: int) -> None:
    """Free that part of the file, which then reads as zeros. Only Linux needs it, or can."""
    if sys.platform == "linux":
        _libc.fallocate(descriptor, _PUNCH_HOLE, ctypes.c_int64(start), ctypes.c_int64(size))
