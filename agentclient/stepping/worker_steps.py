"""A vector's steps and commands, handled worker by worker: whatever a lock step cannot do."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, TypeVar

import numpy as np

from agentclient.errors import EnvError, RefusedError, RemoteError, ServerUnavailableError
from agentclient.servers.fleet import Fleet
from agentclient.stepping.actions import put_actions
from agentclient.stepping.info_batching import Part
from agentclient.stepping.recovery import Recovery
from agentclient.stepping.results import Results
from agentclient.transport import commands
from agentclient.transport.worker import Worker
from envserver.link.turns import COMMAND, STEP
from envserver.link.waiting import sleep

T = TypeVar("T")

# While other workers keep answering we never sleep, which is how a death is usually noticed.
_CHECK_SECONDS = 0.1


class WorkerSteps:
    """A step is queued while its worker is busy, then posted, then arrived until it is received."""

    def __init__(self, fleet: Fleet, results: Results, recovery: Recovery | None) -> None:
        workers = self._workers = fleet.workers
        self.posted: dict[Worker, tuple[Sequence[int], bytes]] = {}
        self.arrived: list[Part] = []
        self.unreceived = np.zeros(workers[-1].envs.stop, np.bool_)
        self.needs_reset = set(range(len(self.unreceived)))  # New, or a result was lost.
        self.side_reader = commands.SideReader(workers[0].encoding)
        self._fleet = fleet
        self._results = results
        self._recovery = recovery
        self._queued: dict[Worker, list[tuple[Sequence[int], list[Any]]]] = {}
        self._starts = [worker.envs.start for worker in workers]
        self._next_check = 0.0

    def by_worker(self, envs: Sequence[int]) -> dict[Worker, list[int]]:
        """For each worker concerned, the positions of its environments in `envs`, by row."""
        shares: dict[Worker, list[int]] = {}
        for at in sorted(range(len(envs)), key=envs.__getitem__):
            worker = self._workers[bisect.bisect(self._starts, envs[at]) - 1]
            shares.setdefault(worker, []).append(at)
        return shares

    def post_all(self, columns: list[Any], first_ready: bool) -> None:
        steps = []
        for worker in self._workers:
            envs = worker.envs
            share = [column[envs.start : envs.stop] for column in columns]
            steps.append((envs, put_actions(worker, envs, share)))
        for worker, step in zip(self._workers, steps, strict=True):
            self.posted[worker] = step
            worker.post(STEP, step[1])
        self._fleet.flush(first_ready)

    def take_over_lock_step(self, deadline: float) -> None:
        for worker in self._workers:
            worker.join_lock_step(deadline)
            self.posted[worker] = (worker.envs, b"")

    def send(self, columns: list[Any], envs: list[int]) -> None:
        steps = {}
        for worker, positions in self.by_worker(envs).items():
            chosen = [envs[at] for at in positions]
            share = [
                [c[at] for at in positions] if type(c) is list else c[positions] for c in columns
            ]
            if worker in self.posted:  # A copy, which is also refused now if it is to be.
                share = worker.encoding.unpack(worker.side({"leaves": share}))["leaves"]
                steps[worker] = (chosen, share, b"")
            else:
                steps[worker] = (chosen, share, put_actions(worker, chosen, share))
        for worker, (chosen, share, side) in steps.items():
            if worker in self.posted:
                self._queued.setdefault(worker, []).append((chosen, share))
            else:
                self.posted[worker] = (chosen, side)
                worker.post(STEP, side)
        self._fleet.flush(first_ready=True)
        self.unreceived[envs] = True

    def receive(self, min_envs: int) -> list[Part]:
        """Every result that is ready, once there are `min_envs` of them."""
        if min_envs > (pending := int(np.count_nonzero(self.unreceived))):
            raise RefusedError(
                f"recv would wait for ever for {min_envs} environments: {pending} have been sent "
                "an action and not yet received"
            )
        while True:
            for worker in self._due():
                self.arrived.append(self._collect(worker))
            if sum(len(part.envs) for part in self.arrived) >= min_envs:
                break
            if len(self.posted) == 1:
                self.arrived.append(self._collect(*self.posted))
            elif not any(worker.death for worker in self.posted):
                deadline = min(worker.deadline for worker in self.posted)
                sleep([worker.link for worker in self.posted], deadline)
        parts = self._take_arrived()
        for part in parts:
            self.unreceived[part.envs] = False
        return parts

    def land(self) -> list[Part]:
        """The results of a step of all environments. If one worker fails, all of them are lost."""
        try:
            self.settle(list(self.posted))
        except RemoteError:
            self.abandon()
            raise
        return self._take_arrived()

    def settle(self, workers: Sequence[Worker]) -> None:
        """Wait until these workers are idle. Their results stay to be received."""
        for worker in workers:
            while worker in self.posted:
                self.arrived.append(self._collect(worker))

    def abandon(self) -> None:
        """Wait for every step under way, and drop the results."""
        while self.posted:
            try:
                self._collect(next(iter(self.posted)))
            except RemoteError:
                continue
        self.arrived.clear()
        self.unreceived.fill(False)
        self.needs_reset.update(range(len(self.unreceived)))

    def _take_arrived(self) -> list[Part]:
        parts, self.arrived = sorted(self.arrived, key=lambda part: part.envs[0]), []
        return parts

    def _due(self) -> list[Worker]:
        now = monotonic()
        if now > self._next_check:
            self._next_check = now + _CHECK_SECONDS
            for worker in self.posted:
                if not worker.death:
                    worker.link.drain()
        return [w for w in self.posted if w.death or w.link.ready() or w.deadline <= now]

    def _collect(self, worker: Worker) -> Part:
        """Wait for the worker's step, and post its next one if that is queued."""
        envs, side = self.posted.pop(worker)
        try:
            part = self.finish(worker, envs, STEP, side)
        except RemoteError:
            lost = [*envs, *(env for chosen, _ in self._queued.pop(worker, []) for env in chosen)]
            self.needs_reset.update(lost)
            self.unreceived[lost] = False
            raise
        if self._recovery and self._recovery.failures:
            self._recovery.note_step(envs)
        if self._queued and self._queued.get(worker):
            chosen, share = self._queued[worker].pop(0)
            self.posted[worker] = (chosen, side := put_actions(worker, chosen, share))
            worker.post(STEP, side)
            self._fleet.flush(first_ready=True)
        return part

    def answer(self, worker: Worker, turn: int, message: bytes, restart: bool) -> bytes:
        """With recovery, a lost server is always made up for, and a failed worker if `restart`."""
        while True:
            try:
                return worker.finish()
            except (EnvError, ServerUnavailableError) as error:
                if self._recovery is None or (isinstance(error, EnvError) and not restart):
                    raise
                self._recovery.replace(worker, error)
                worker.post(turn, message)  # A recovered group answers a step without taking it.

    def finish(self, worker: Worker, envs: Sequence[int], turn: int, message: bytes) -> Part:
        """Of a step or a reset."""
        packed = self.answer(worker, turn, message, True)
        side = self.side_reader.read(packed, len(envs)) if packed else {}
        self._results.gather(worker, envs, side)
        return Part(envs, side)

    def run(self, messages: dict[Worker, bytes], finish: Callable[[Worker], T]) -> list[T]:
        """Have idle workers work at once, and hear all out before raising the first failure."""
        for worker, message in messages.items():
            worker.post(COMMAND, message)
        self._fleet.flush(first_ready=bool(self.posted))
        answers, errors = [], []
        for worker in messages:
            try:
                answers.append(finish(worker))
            except RemoteError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return answers
