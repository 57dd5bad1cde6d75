"""Where a worker keeps its journal: in the link's spill file, so that it outlives a crash.

It has two halves. A journal is written anew into the other half, and one word, which holds the end
of the present one, then makes that count. So it is whole at whatever moment its worker is killed.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable, Sequence

from envserver.core import compiled
from envserver.link.block import JOURNAL, SPILL_BYTES
from envserver.link.ends import Link
from envserver.link.kernel import kernel

Parts = Sequence[bytes | memoryview]  # Of an entry, which has what they hold when it is written.

HALF_BYTES = SPILL_BYTES // 2

_KEPT_SHARE = 4  # Of a half's pages. Those of a smaller journal are worth keeping for the next.


class Journal:
    """One worker's. Its place in the file is after those of all saved tapes."""

    memory: mmap.mmap  # The half in use, once it has started.

    def __init__(self, link: Link, worker: int) -> None:
        self._words, self._spill = link.words(worker), link.descriptors[1]
        self._start = (3 * link.workers + worker) * SPILL_BYTES
        self._halves: dict[int, mmap.mmap] = {}
        self._offset = self._words[JOURNAL] // HALF_BYTES * HALF_BYTES  # Of the half in use.

    @property
    def size(self) -> int:
        return self._words[JOURNAL] - self._offset

    def read(self) -> bytes:
        """Until it has started, that of the worker before."""
        if self._halves:
            return self.memory[: self.size]
        start = self._start + self._offset % SPILL_BYTES
        return os.pread(self._spill, min(self.size, HALF_BYTES), start)

    def append(self, data: bytes) -> int:
        """Returns the new size."""
        start = self.size
        self.memory[start : (end := start + len(data))] = data
        self._words[JOURNAL] = self._offset + end
        return end

    def appender(self, parts: Parts) -> Callable[[], int]:
        """Appends what these hold at each call, until the journal starts anew."""
        if not compiled:
            return lambda: self.append(b"".join(parts))
        in_core = compiled.Appender(self.memory, self._words[JOURNAL:], self._offset, parts)
        return in_core.append  # type: ignore[no-any-return]

    def start_anew(self, capacity: int, *contents: bytes | memoryview) -> None:
        before, size = self._offset, self.size
        offset = self._offset = HALF_BYTES - before % SPILL_BYTES
        if offset not in self._halves or len(self._halves[offset]) != capacity:
            self._halves[offset] = self._map(offset, capacity)
        memory = self.memory = self._halves[offset]
        memory.seek(0)
        for each in contents:
            memory.write(each)
        self._words[JOURNAL] = offset + memory.tell()
        if size > capacity // _KEPT_SHARE:
            kernel.release(self._spill, self._start + before, HALF_BYTES)

    def _map(self, offset: int, capacity: int) -> mmap.mmap:
        try:
            if os.fstat(self._spill).st_size < (end := self._start + SPILL_BYTES):
                os.pwrite(self._spill, b"\0", end - 1)  # It undoes no other worker's growth.
        except OSError:  # `ulimit -f` forbids it. Then only a crash goes without a recording.
            return mmap.mmap(-1, capacity, mmap.MAP_PRIVATE)
        return mmap.mmap(self._spill, capacity, offset=self._start + offset)
