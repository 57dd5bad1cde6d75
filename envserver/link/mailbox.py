"""Where a message waits in the block: its size, and then its bytes.

A message that is too big for that goes into a second shared file, the spill.
"""

from __future__ import annotations

import os
import threading

from envserver.link.block import MAILBOX_BYTES, SPILL_BYTES
from envserver.link.kernel import kernel
from envserver.wire import WireError

INLINE_BYTES = MAILBOX_BYTES - 8


def fence() -> None:
    """Python has no memory fence, but releasing a lock and taking it again is one."""
    lock = threading.Lock()
    lock.acquire()
    lock.release()
    lock.acquire()


class Mailbox:
    def __init__(self, mailboxes: memoryview, number: int, spill: int, max_message: int) -> None:
        memory = mailboxes[number * MAILBOX_BYTES :][:MAILBOX_BYTES]
        self._size, self._inline = memory[:8].cast("Q"), memory[8:]
        self._spill, self._offset = spill, number * SPILL_BYTES
        self._max_message = max_message

    def write(self, message: bytes) -> None:
        if (size := len(message)) > INLINE_BYTES:
            written = 0
            while written < size:
                rest = memoryview(message)[written:]
                written += os.pwrite(self._spill, rest, self._offset + written)
        elif size:
            self._inline[:size] = message
        self._size[0] = size

    def read(self) -> bytes:
        if (size := self._size[0]) <= INLINE_BYTES:
            return self._inline[:size].tobytes()
        message = os.pread(self._spill, size, self._offset) if size <= self._max_message else b""
        if len(message) != size:
            raise WireError(f"a message claims {size} bytes that it may not or does not have")
        return message

    def discard(self) -> None:
        """Give the memory of a spilled message back."""
        if self._size[0] > INLINE_BYTES:
            kernel.release(self._spill, self._offset, SPILL_BYTES)
            self._size[0] = 0
