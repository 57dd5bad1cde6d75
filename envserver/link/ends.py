"""A session's link: the shared memory between its workers and their driver.

The driver is the server's relay, or a client on the same machine. block.py says where things lie,
and turns.py how the two ends take turns.
"""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Sequence

from envserver.core import compiled
from envserver.link.block import CLOSED, JOURNAL, LINE, Header, aligned
from envserver.link.kernel import kernel
from envserver.link.mailbox import Mailbox, fence
from envserver.link.turns import COMMAND, Turns, for_one
from envserver.signals import ignoring
from envserver.wire import PRIVATE_VERSION, WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.rows import FramePair

if compiled and getattr(compiled, "PRIVATE_VERSION", None) != PRIVATE_VERSION:
    raise ImportError("envserver's compiled core is out of date; install envserver again")


class Link:
    """One process's hold on a link. It owns the descriptors: the block, the spill and the pipe."""

    def __init__(
        self, descriptors: Sequence[int], workers: int, max_message: int, spins: bool = True
    ) -> None:
        self.descriptors = list(descriptors)
        self.workers = workers
        self._header = Header(workers)
        self._max_message = max_message
        try:
            self._memory = self._frames = self._map(self._header.size)
        except BaseException:
            _close_all(self.descriptors)
            raise
        _, spill, pipe = descriptors
        kind: type[Turns] = compiled.Turns if compiled else Turns
        cores = kernel.usable_cpus() if spins else 0  # Nobody spins without a core to spare.
        self.turns = kind(self._memory, workers, cores, spill, pipe, max_message)

    def _map(self, size: int) -> mmap.mmap:
        if os.fstat(self.descriptors[0]).st_size < size:
            raise WireError(f"the shared block is smaller than its layout's {size} bytes")
        return mmap.mmap(self.descriptors[0], size)

    def words(self, worker: int) -> memoryview:
        return memoryview(self._memory)[self._header.words + worker * LINE :][:LINE].cast("Q")

    def view_mailbox(self, worker: int) -> Mailbox:
        """For the server's requests on behalf of watchers, whoever drives the worker."""
        mailboxes = memoryview(self._memory)[self._header.mailboxes :]
        return Mailbox(mailboxes, 2 * worker + 1, self.descriptors[1], self._max_message)

    def reserve(self, layout: pb.Layout) -> None:
        """Workers make room for the frames, before anybody maps them."""
        end = self._results_start(layout) + layout.result_size
        kernel.reserve(self.descriptors[0], self._header.size, end)

    def frames(self, layout: pb.Layout) -> FramePair:
        start = self._results_start(layout)
        if start + layout.result_size > len(self._frames):
            self._frames = self._map(start + layout.result_size)
        view = memoryview(self._frames)
        return view[self._header.size :][: layout.action_size], view[start:][: layout.result_size]

    def _results_start(self, layout: pb.Layout) -> int:
        return self._header.size + aligned(layout.action_size)

    def close(self) -> None:
        """Give up this process's descriptors. The memory goes with the last view of it."""
        if self.descriptors:
            self.turns.close()
            _close_all(self.descriptors)


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())


class HostLink(Link):
    """The host's hold, by which it also tells the others who has come and gone."""

    def __init__(self, workers: int, max_message: int) -> None:
        with contextlib.ExitStack() as on_failure:
            descriptors: list[int] = []
            on_failure.callback(lambda: _close_all(descriptors))
            descriptors.append(kernel.anonymous_file())
            descriptors.append(kernel.anonymous_file())
            descriptors += os.pipe()
            kernel.reserve(descriptors[0], 0, Header(workers).size)
            for end in descriptors[2:]:
                os.set_blocking(end, False)
            self.worker_descriptors = [*descriptors[:2], descriptors[3]]
            ours, descriptors = descriptors[:3], descriptors[3:]
            super().__init__(ours, workers, max_message)
            on_failure.pop_all()

    def prepare(self, worker: int, timeout: float) -> None:
        """For a new process, whose turn it is to say that it has started."""
        self.words(worker)[:JOURNAL] = memoryview(bytes(8 * JOURNAL)).cast("Q")
        self.view_mailbox(worker).write(b"")
        self._memory[self._header.gone + worker] = self._memory[self._header.asleep + worker] = 0
        self.turns.post(COMMAND, for_one(worker, self.workers, b""), timeout)

    def hang_up(self, worker: int) -> None:
        """Tell the worker to leave, and its driver that it has gone."""
        self.words(worker)[CLOSED] = self._memory[self._header.gone + worker] = 1
        self.turns.wake(worker)
        fence()
        with ignoring(OSError):  # If the pipe is full, the driver is about to wake.
            os.write(self.worker_descriptors[2], b"!")

    def close(self) -> None:
        if self.descriptors:
            os.close(self.worker_descriptors[2])
        super().close()
