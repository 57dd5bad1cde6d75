"""A session's link as its client sees it: frames to fill and read, and workers to post to."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence

from envserver.link.ends import Link
from envserver.link.turns import Answer
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.layout import view_slots
from envserver.wire.frames.rows import FramePair, rows_of
from envserver.wire.frames.tree import Tree


class SessionLink(abc.ABC):
    """Its last four members are those of `Turns`, which describes them."""

    def __init__(self, worker_sizes: Sequence[int], timeout: float) -> None:
        self.worker_sizes = worker_sizes
        self._timeout = timeout

    def lay_out(self, layout: pb.Layout, observations: Tree, actions: Tree) -> None:
        frames, count = self._frames(layout), sum(self.worker_sizes)
        self.slots = view_slots(layout, observations, actions, count, frames)
        self.actions, self.results = rows_of(layout, frames, count)

    def has_died(self, worker: int) -> bool:
        """As far as can be told without asking."""
        return False

    def close(self) -> None:
        """Let go of every view of the frames."""
        vars(self).clear()

    @abc.abstractmethod
    def _frames(self, layout: pb.Layout) -> FramePair: ...

    @abc.abstractmethod
    def post(self, turn: int, messages: list[bytes | None], first_ready: bool = False) -> None:
        """Without `first_ready`, a relay may hold the answers back until it has them all."""

    collect: Callable[[int, float], list[Answer]]
    ready: Callable[[], bool]
    fileno: Callable[[], int]
    drain: Callable[[], None]


class SharedLink(SessionLink):
    """The workers' own link, in shared memory."""

    def __init__(self, link: Link, worker_sizes: Sequence[int], timeout: float) -> None:
        super().__init__(worker_sizes, timeout)
        self._link, turns = link, link.turns
        self._post, self.collect, self.ready = turns.post, turns.collect, turns.ready
        self.fileno, self.drain = turns.fileno, turns.drain

    def _frames(self, layout: pb.Layout) -> FramePair:
        return self._link.frames(layout)

    def post(self, turn: int, messages: list[bytes | None], first_ready: bool = False) -> None:
        self._post(turn, messages, self._timeout)

    def has_died(self, worker: int) -> bool:
        self.drain()
        return self._link.turns.gone(worker)

    def close(self) -> None:
        self._link.close()
        super().close()
