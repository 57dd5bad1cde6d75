"""A fleet's sessions behind one link, with frames of its own.

Those frames also keep the last results whatever happens to a worker, as recovery needs.
"""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

from agentclient.servers.fleet import Fleet
from agentclient.transport.links import SessionLink
from agentclient.transport.worker import Worker
from envserver.link.turns import ALL, STEP, Answer
from envserver.link.waiting import Sources
from envserver.wire.frames.layout import plan_layout, view_slots
from envserver.wire.frames.rows import Rows, allocate_frames, rows_of

_DEADLINE_SECONDS = 0.1  # Between two looks at whether a worker is late.

Copies = list[tuple[memoryview, memoryview]]  # Ours and theirs. They are quicker than NumPy.


class _Place(NamedTuple):
    """Of a worker's rows in its session's frames."""

    link: SessionLink
    first_env: int  # Of that session.
    actions: Copies
    results: Copies


class JoinedLink:
    """As SessionLink, but results have to be gathered, and `collect` may return early."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._workers = fleet, fleet.workers
        trees, count = (self._workers[0].observations, self._workers[0].actions), fleet.num_envs
        layout = plan_layout(*trees, count)
        frames = allocate_frames(layout)
        self.slots = view_slots(layout, *trees, count, frames)
        self._actions, self._results = rows_of(layout, frames, count)
        self._awaited: dict[int, SessionLink] = {}  # Where each worker was posted to.
        self._unreachable: set[int] = set()  # Awaited, but dead or moved.
        self._follow_moves()

    def _follow_moves(self) -> None:
        self._moves, workers = self._fleet.moves, self._workers
        self._places = [self._place(at, worker) for at, worker in enumerate(workers)]
        self._spans = {  # Of each session's workers.
            worker.link: slice(at, at + len(worker.link.worker_sizes))
            for at, worker in enumerate(workers)
            if worker.index == 0
        }
        self._unreachable |= {at for at, link in self._awaited.items() if link not in self._spans}

    def _place(self, at: int, worker: Worker) -> _Place:
        link, first = worker.link, self._workers[at - worker.index].envs.start
        rows = range(worker.envs.start - first, worker.envs.stop - first)

        def copies(ours: Rows, theirs: Rows) -> Copies:
            return [*zip(ours.spans(worker.envs), theirs.spans(rows), strict=True)]

        return _Place(
            link, first, copies(self._actions, link.actions), copies(self._results, link.results)
        )

    def post(self, turn: int, messages: list[bytes | None], first_ready: bool = False) -> None:
        if self._moves != self._fleet.moves:
            self._follow_moves()
        for at, message in enumerate(messages):
            if message is None:
                continue
            self._awaited[at] = (place := self._places[at]).link
            if self._workers[at].death:
                self._unreachable.add(at)
                messages = [*messages[:at], None, *messages[at + 1 :]]
            elif turn == STEP:
                for ours, theirs in place.actions:
                    theirs[:] = ours
        for link, span in self._spans.items():
            link.post(turn, messages[span], first_ready)

    def collect(self, which: int, until: float) -> list[Answer]:
        if self._moves != self._fleet.moves:
            self._follow_moves()
        answers: list[Answer] = [None] * len(self._workers)
        if self._unreachable and (which < 0 or which in self._unreachable):
            at = min(self._unreachable) if which < 0 else which
            self._unreachable.remove(at)
            answers[at] = []
        elif which >= 0:
            worker = self._workers[which]
            answers[which] = worker.link.collect(worker.index, until)[worker.index]
        else:
            # After the last to start, few need another sleep.
            links = (
                reversed(self._spans)
                if which == ALL or len(self._spans) == 1
                else self._ready(until)
            )
            for link in links:
                answers[self._spans[link]] = link.collect(which, until)
        for at, answer in enumerate(answers):
            if answer is not None:
                del self._awaited[at]
        return answers

    def _ready(self, until: float) -> list[SessionLink]:
        """It reads even with an answer at hand, which is how the loss of another server shows."""
        busy = {*self._awaited.values()}
        may_sleep = not any(link.ready() for link in busy)
        Sources(busy).read_any(min(until, monotonic() + _DEADLINE_SECONDS) if may_sleep else 0)
        return [link for link in busy if link.ready()]

    def gather(self, worker: int, envs: Sequence[int]) -> None:
        """The results of these environments of a worker that has answered."""
        place = self._places[worker]
        if type(envs) is range:
            for ours, theirs in place.results:
                ours[:] = theirs
        else:
            rows = [env - place.first_env for env in envs]
            self._results.copy_from(place.link.results, envs, rows)
