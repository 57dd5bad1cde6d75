"""Where a worker keeps its journal: in the link's spill file, so that it outlives a crash.

It has two halves. A journal is written anew into the other half, and one word, which holds the end
of the present one, then makes that count. So it is whole at whatever moment its worker is killed.
"""

from __future__ import annotations

import mmap
import os

from envserver.link.block import JOURNAL, SPILL_BYTES
from envserver.link.ends import Link
from envserver.link.kernel import kernel

HALF_BYTES = SPILL_BYTES // 2

_KEPT_SHARE = 4  # Of a half's pages. Those of a smaller journal are worth keeping for the next.


class Journal:
    """One worker's. Its place in the file is after those of all saved tapes."""

    memory: mmap.mmap  # The half in use, once it has started. Its position is the journal's end.

    def __init__(self, link: Link, worker: int) -> None:
        self.words, self._spill = link.words(worker), link.descriptors[1]
        self._start = (3 * link.workers + worker) * SPILL_BYTES
        self._halves: dict[int, mmap.mmap] = {}
        self.offset = self.words[JOURNAL] // HALF_BYTES * HALF_BYTES  # Of the half in use.

    def read(self) -> bytes:
        """Until it has started, that of the worker before."""
        if self._halves:
            return self.memory[: self.words[JOURNAL] - self.offset]
        size = min(self.words[JOURNAL] - self.offset, HALF_BYTES)
        return os.pread(self._spill, size, self._start + self.offset % SPILL_BYTES)

    def start_anew(self, capacity: int, *contents: bytes | memoryview) -> None:
        before, size = self.offset, self.words[JOURNAL] - self.offset
        offset = self.offset = HALF_BYTES - before % SPILL_BYTES
        if offset not in self._halves or len(self._halves[offset]) != capacity:
            self._halves[offset] = self._map(offset, capacity)
        memory = self.memory = self._halves[offset]
        memory.seek(0)
        for each in contents:
            memory.write(each)
        self.words[JOURNAL] = offset + memory.tell()
        if size > capacity // _KEPT_SHARE:
            kernel.release(self._spill, self._start + before, HALF_BYTES)

    def _map(self, offset: int, capacity: int) -> mmap.mmap:
        try:
            if os.fstat(self._spill).st_size < (end := self._start + SPILL_BYTES):
                os.pwrite(self._spill, b"\0", end - 1)  # It undoes no other worker's growth.
        except OSError:  # `ulimit -f` forbids it. Then only a crash goes without a recording.
            return mmap.mmap(-1, capacity, mmap.MAP_PRIVATE)
        return mmap.mmap(self._spill, capacity, offset=self._start + offset)
