"""A session's link: the shared memory between its workers and their driver.

The driver is the server, or a client on the server's host. block.py says where things lie, and
turns.py how the two ends take turns.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
from collections.abc import Sequence
from typing import Any

from envserver.core import compiled
from envserver.cpus import usable_cpus
from envserver.link.anonymous_files import anonymous_file, reserve
from envserver.link.block import (
    ANSWER_COUNT,
    CLOSED,
    LINE,
    LINK_VERSION,
    FramePlaces,
    Header,
    frames_room,
    place_frames,
)
from envserver.link.futex import EVERYONE, Futex
from envserver.link.mailbox import Mailbox, fence
from envserver.link.turns import COMMAND, Turns
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb

FramePair = tuple[memoryview, memoryview]  # The action frame and the result frame.

if compiled and compiled.LINK_VERSION != LINK_VERSION:
    raise ImportError("envserver's compiled core is out of date; install envserver again")


class LinkClosedError(Exception):
    """The other end has gone."""


class Link:
    """One process's hold on a link. It owns the descriptors: the block, the spill and the pipe."""

    def __init__(self, descriptors: Sequence[int], workers: int, max_message: int) -> None:
        self.descriptors = list(descriptors)
        self.cores = usable_cpus()
        self._header = Header(workers)
        self._max_message = max_message
        try:
            self._memory = self._frames = self._map(self._header.size)
        except BaseException:
            _close_all(self.descriptors)
            raise
        _, spill, pipe = descriptors
        kind: type[Turns] = compiled.Turns if compiled else Turns
        self.turns = kind(self._memory, workers, self.cores, spill, pipe, max_message)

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

    def place(
        self, session: pb.Layout, workers: Sequence[pb.Layout], single: bool
    ) -> tuple[FramePlaces, list[FramePlaces]]:
        """Of the session's frames, and of each worker's. A single environment has only one pair."""
        start = self._header.size
        shared = place_frames(start, session)
        if single:
            return shared, [shared]
        start, room = start + frames_room(session), max(map(frames_room, workers))
        return shared, [place_frames(start + at * room, each) for at, each in enumerate(workers)]

    def reserve(self, places: FramePlaces) -> None:
        """Workers make room for their frames, before anybody maps them."""
        reserve(self.descriptors[0], places.actions.start, places.results.stop)

    def frames(self, places: Sequence[FramePlaces]) -> list[FramePair]:
        if (size := max(each.results.stop for each in places)) > len(self._frames):
            self._frames = self._map(size)
        view = memoryview(self._frames)
        return [(view[each.actions], view[each.results]) for each in places]

    def lay_out(
        self, session: pb.Layout, workers: Sequence[pb.Layout], single: bool
    ) -> list[FramePair]:
        """For a driver: the session's frames, and then each worker's."""
        shared, each = self.place(session, workers, single)
        return self.frames([shared, *each])

    def locate(self, frame: memoryview) -> tuple[int, int]:
        """The block's descriptor, and where in it one of these frames lies."""
        return self.descriptors[0], _address(frame) - _address(frame.obj)

    def link_to(self, worker: int) -> WorkerLink:
        return WorkerLink(self, worker)

    def close(self) -> None:
        """Give up this process's descriptors. The memory goes with the last view of it."""
        if self.descriptors:
            self.turns.close()
            _close_all(self.descriptors)


def _address(memory: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())


class ServerLink(Link):
    """The server's hold, by which it also tells the others who has come and gone."""

    def __init__(self, workers: int, max_message: int) -> None:
        with contextlib.ExitStack() as on_failure:
            descriptors: list[int] = []
            on_failure.callback(lambda: _close_all(descriptors))
            descriptors.append(anonymous_file())
            descriptors.append(anonymous_file())
            descriptors += os.pipe()
            reserve(descriptors[0], 0, Header(workers).size)
            for end in descriptors[2:]:
                os.set_blocking(end, False)
            self.worker_descriptors = [*descriptors[:2], descriptors[3]]
            ours, descriptors = descriptors[:3], descriptors[3:]
            super().__init__(ours, workers, max_message)
            on_failure.pop_all()

    def prepare(self, worker: int) -> None:
        """For a new process, whose turn it is to say that it has started."""
        self.words(worker)[:] = memoryview(bytes(LINE)).cast("Q")
        self.view_mailbox(worker).write(b"")
        self.turns.post(worker, COMMAND, b"")
        self._memory[self._header.gone + worker] = self._memory[self._header.asleep + worker] = 0

    def hang_up(self, worker: int) -> None:
        """Tell the worker to leave, and its driver that it has gone."""
        self.words(worker)[CLOSED] = self._memory[self._header.gone + worker] = 1
        self.turns.call(worker)
        fence()
        Futex(self._memory, ANSWER_COUNT).wake(EVERYONE)
        with contextlib.suppress(OSError):  # If the pipe is full, the driver is about to wake.
            os.write(self.worker_descriptors[2], b"!")

    def close(self) -> None:
        if self.descriptors:
            os.close(self.worker_descriptors[2])
        super().close()


class WorkerLink:
    """A driver's line to one of a link's workers."""

    def __init__(self, link: Link, worker: int) -> None:
        turns = self._turns = link.turns
        self._worker = worker
        self._pipe = link.descriptors[2]
        self.post = functools.partial(turns.post, worker)
        self.ready = functools.partial(turns.ready, worker)
        self.wait = functools.partial(turns.wait, worker)
        self.gone = functools.partial(turns.gone, worker)
        self.set_asleep, self.drain = turns.set_asleep, turns.drain

    def fileno(self) -> int:
        return self._pipe

    def join_lock_step(self) -> None:
        """The next answer is to a lock step. Here it is taken like any other."""

    def take(self) -> tuple[int, bytes]:
        """The turn that the worker answered with, and its message."""
        if (turn := self._turns.turn(self._worker)) & 1:
            raise LinkClosedError
        try:
            return turn, self._turns.take(self._worker)
        except ValueError as error:  # The core knows no WireError.
            raise WireError(str(error)) from None
