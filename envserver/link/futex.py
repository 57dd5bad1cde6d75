"""A word of shared memory that processes sleep on, so that one system call wakes them all."""

from __future__ import annotations

import ctypes
import mmap
import platform
import sys
import time

EVERYONE = 0xFFFFFFFF

_WAIT_BITSET, _WAKE_BITSET = 9, 10
_NUMBERS = {"x86_64": 202, "aarch64": 98, "riscv64": 98, "ppc64le": 221, "s390x": 238}
_NUMBER = _NUMBERS.get(platform.machine()) if sys.platform == "linux" else None
_POLL_SECONDS = 1e-3

_syscall = ctypes.CDLL(None).syscall
_Timespec = ctypes.c_long * 2


def bit_of(worker: int) -> int:
    return 1 << worker % 32


class Futex:
    """Where the system has no futex, as on macOS, a sleeper looks at the word every millisecond."""

    def __init__(self, memory: mmap.mmap, offset: int) -> None:
        self._word = ctypes.c_uint32.from_buffer(memory, offset)
        self._address = ctypes.byref(self._word)

    def count(self) -> int:
        return self._word.value

    def wait(self, count: int, bit: int, deadline: float) -> None:
        """Sleep unless there has been a `wake` since `count`. It may return early."""
        if _NUMBER is None:
            while self._word.value == count and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        else:
            until = _Timespec(int(deadline), int(deadline % 1 * 1e9))
            _syscall(_NUMBER, self._address, _WAIT_BITSET, count, until, None, bit)

    def wake(self, bits: int) -> None:
        self._word.value += 1
        if _NUMBER is not None:
            _syscall(_NUMBER, self._address, _WAKE_BITSET, 2**31 - 1, None, None, bits)
