"""A vector's workers, driven together: what the Gymnasium and SB3 adapters both stand on."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from agentclient import commands
from agentclient.batch import Batch, action_columns, put_actions
from agentclient.errors import EnvError, RefusedError, RemoteError, ServerUnavailableError
from agentclient.fleet import Fleet
from agentclient.infos import Part
from agentclient.recovery import Recovery
from agentclient.worker import Worker
from envserver.wire import envserver_pb2 as pb
from envserver.wire import values
from envserver.wire.link import FRAME, PROTOBUF, sleep

P = ParamSpec("P")
T = TypeVar("T")

# While other workers keep answering we never sleep, which is how a death is usually noticed.
_CHECK_SECONDS = 0.1


def _guarded(method: Callable[Concatenate[Pool, P], T]) -> Callable[Concatenate[Pool, P], T]:
    @functools.wraps(method)
    def guard(pool: Pool, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if pool.fleet.ended:
            raise pool.fleet.closed_error()
        try:
            if pool.fleet.displaced:
                pool.fleet.bring_home()
            return method(pool, *args, **kwargs)
        except BaseException as error:
            raise pool.fleet.interrupted(error) from error.__cause__

    return guard


class Pool:
    """Results land in `batch`. Methods return the parts that say whose they are, and hold infos."""

    def __init__(self, fleet: Fleet, autoresets: bool, max_restarts: int | None) -> None:
        self.fleet = fleet
        self.workers = fleet.workers
        self.num_envs = self.workers[-1].envs.stop
        self.batch = Batch(self.workers[0].observations, self.num_envs)
        self.recovery = None if max_restarts is None else Recovery(fleet, self.batch, max_restarts)
        self._actions = self.workers[0].actions
        self._autoresets = autoresets
        self._sides = commands.SideReader()
        self._starts = [worker.envs.start for worker in self.workers]
        # A step is queued while its worker is busy, then posted, then arrived until it is received.
        self._queued: dict[Worker, list[tuple[Sequence[int], list[Any]]]] = {}
        self._posted: dict[Worker, tuple[Sequence[int], bytes]] = {}
        self._arrived: list[Part] = []
        self._unreceived = np.zeros(self.num_envs, np.bool_)
        self._unsound = set(range(self.num_envs))  # They need a reset: new, or a result was lost.
        self._next_check = 0.0

    def columns(self, actions: Any, count: int) -> list[Any]:
        return action_columns(self._actions, actions, count)

    def check_ids(self, env_ids: Any) -> list[int]:
        ids = np.asarray(env_ids)
        envs: list[int] = ids.tolist()
        if ids.ndim != 1 or (envs and ids.dtype.kind not in "iu") or len({*envs}) != len(envs):
            raise RefusedError("environment ids must be a list of distinct whole numbers")
        if envs and not 0 <= min(envs) <= max(envs) < self.num_envs:
            raise RefusedError(f"environment ids must be from 0 to {self.num_envs - 1}")
        return envs

    @_guarded
    def step(self, columns: list[Any]) -> list[Part]:
        """`send_all` and `receive_all` in one."""
        self._post_all(columns, False)
        try:
            return [self._collect(worker) for worker in self.workers]
        except RemoteError:
            self._abandon_steps()
            raise

    @_guarded
    def send_all(self, columns: list[Any], first_ready: bool) -> None:
        self._post_all(columns, first_ready)
        self._unreceived.fill(True)

    def _post_all(self, columns: list[Any], first_ready: bool) -> None:
        if self._posted or self._arrived or self._unsound or not self._autoresets:
            self._check_may_step(range(self.num_envs))
        steps = []
        for worker in self.workers:
            envs = worker.envs
            share = [column[envs.start : envs.stop] for column in columns]
            steps.append((envs, put_actions(worker, envs, share)))
        for worker, step in zip(self.workers, steps, strict=True):
            self._posted[worker] = step
            worker.post(FRAME, step[1])
        self.fleet.flush(first_ready)

    @_guarded
    def receive_all(self) -> list[Part]:
        """The results of `send_all`, in order."""
        try:
            self._settle(list(self._posted))
        except RemoteError:
            self._abandon_steps()
            raise
        parts = self._take_arrived()
        self._unreceived.fill(False)
        return parts

    @_guarded
    def send(self, columns: list[Any], envs: list[int]) -> None:
        self._check_may_step(envs)
        steps = {}
        for worker, positions in self._by_worker(envs).items():
            chosen = [envs[at] for at in positions]
            share = [
                [c[at] for at in positions] if type(c) is list else c[positions] for c in columns
            ]
            if worker in self._posted:
                worker.side({"leaves": share})  # So that it is refused now, if it is to be.
                steps[worker] = (chosen, share, b"")
            else:
                steps[worker] = (chosen, share, put_actions(worker, chosen, share))
        for worker, (chosen, share, side) in steps.items():
            if worker in self._posted:
                self._queued.setdefault(worker, []).append((chosen, share))
            else:
                self._posted[worker] = (chosen, side)
                worker.post(FRAME, side)
        self.fleet.flush(first_ready=True)
        self._unreceived[envs] = True

    @_guarded
    def receive(self, min_envs: int) -> list[Part]:
        """Every result that is ready, once there are `min_envs` of them."""
        if min_envs > (pending := int(np.count_nonzero(self._unreceived))):
            raise RefusedError(
                f"recv would wait for ever for {min_envs} environments: {pending} have been sent "
                "an action and not yet received"
            )
        while True:
            for worker in self._due():
                self._arrived.append(self._collect(worker))
            if sum(len(part.envs) for part in self._arrived) >= min_envs:
                break
            if len(self._posted) == 1:
                self._arrived.append(self._collect(*self._posted))
            elif not any(worker.death for worker in self._posted):
                deadline = min(worker.deadline for worker in self._posted)
                sleep([worker.link for worker in self._posted], deadline)
        parts = self._take_arrived()
        for part in parts:
            self._unreceived[part.envs] = False
        return parts

    def _take_arrived(self) -> list[Part]:
        parts, self._arrived = sorted(self._arrived, key=lambda part: part.envs[0]), []
        return parts

    def _due(self) -> list[Worker]:
        now = monotonic()
        if now > self._next_check:
            self._next_check = now + _CHECK_SECONDS
            for worker in self._posted:
                worker.link.drain()
        return [w for w in self._posted if w.death or w.link.ready() or w.deadline <= now]

    def _collect(self, worker: Worker) -> Part:
        """Wait for the worker's step, and post its next one if that is queued."""
        envs, side = self._posted.pop(worker)
        try:
            part = self._finish(worker, envs, FRAME, side)
        except RemoteError:
            lost = [*envs, *(env for chosen, _ in self._queued.pop(worker, []) for env in chosen)]
            self._unsound.update(lost)
            self._unreceived[lost] = False
            raise
        if self.recovery and self.recovery.on_probation:
            self.recovery.note_step(envs)
        if self._queued and self._queued.get(worker):
            chosen, share = self._queued[worker].pop(0)
            self._posted[worker] = (chosen, side := put_actions(worker, chosen, share))
            worker.post(FRAME, side)
            self.fleet.flush(first_ready=True)
        return part

    def _answer(self, worker: Worker, kind: int, message: bytes, restart: bool) -> bytes:
        """With recovery, a lost server is always made up for, and a failed worker if `restart`."""
        while True:
            try:
                return worker.finish()
            except (EnvError, ServerUnavailableError) as error:
                if self.recovery is None or (isinstance(error, EnvError) and not restart):
                    raise
                self.recovery.replace(worker, error)
                worker.post(kind, message)  # A recovered group answers a step without taking it.

    def _finish(self, worker: Worker, envs: Sequence[int], kind: int, message: bytes) -> Part:
        packed = self._answer(worker, kind, message, True)
        side = self._sides.read(packed) if packed else {}
        self.batch.gather(worker, envs, side)
        return Part(envs, side)

    def _abandon_steps(self) -> None:
        """One worker has failed a lock step, so the others' results will never be received."""
        while self._posted:
            try:
                self._collect(next(iter(self._posted)))
            except RemoteError:
                continue
        self._arrived.clear()
        self._unreceived.fill(False)
        self._unsound.update(range(self.num_envs))

    def _check_may_step(self, envs: Sequence[int]) -> None:
        """The workers check for themselves, but one's refusal would not stop the others."""
        for env in envs:
            if self._unreceived[env]:
                why = "has an action already; recv its result first"
            elif env in self._unsound:
                why = "needs a reset: it is new, or a failure lost its last result"
            elif not self._autoresets and (self.batch.terminated[env] or self.batch.truncated[env]):
                why = "has ended its episode and autoreset is off; reset it"
            else:
                continue
            raise RefusedError(f"environment {env} {why}")

    @_guarded
    def reset(self, envs: Sequence[int], seeds: list[Any], options: list[Any]) -> list[Part]:
        """Reset `envs`, which ascend. Results of theirs that were never received are dropped."""
        shares = self._by_worker(envs)
        messages = {
            worker: worker.message(
                commands.reset(
                    [envs[at] - worker.envs.start for at in positions],
                    [seeds[at] for at in positions],
                    [options[at] for at in positions],
                )
            )
            for worker, positions in shares.items()
        }
        self._settle(list(shares))
        self._arrived = [rest for part in self._arrived if (rest := part.without({*envs})).envs]
        self._unreceived[envs] = False
        self._unsound.update(envs)
        if self.recovery:
            self.recovery.seeds |= {
                e: s for e, s in zip(envs, seeds, strict=True) if type(s) is int and s >= 0
            }

        def finish(worker: Worker) -> Part:
            return self._finish(
                worker, [envs[at] for at in shares[worker]], PROTOBUF, messages[worker]
            )

        parts = self._run(messages, finish)
        self._unsound.difference_update(envs)
        if self.recovery:
            self.recovery.note_reset(envs)
        return parts

    @_guarded
    def ask(
        self, envs: Sequence[int], command: Callable[[list[int], list[int]], pb.Command]
    ) -> list[Any]:
        """One value from each of `envs`. `command` is given a worker's rows and their positions."""
        shares = self._by_worker(envs)
        messages = {
            worker: worker.message(
                command([envs[at] - worker.envs.start for at in positions], positions)
            )
            for worker, positions in shares.items()
        }
        self._settle(list(shares))
        answers = self._run(
            messages,
            lambda worker: values.unpack(self._answer(worker, PROTOBUF, messages[worker], False)),
        )
        found = dict(zip(itertools.chain(*shares.values()), itertools.chain(*answers), strict=True))
        return [found[at] for at in range(len(envs))]

    def attribute(
        self, envs: Sequence[int], verb: pb.Attribute.Verb, name: str, arguments: Any = None
    ) -> list[Any]:
        return self.ask(envs, lambda rows, _: commands.attribute(rows, verb, name, arguments))

    def set_attribute(self, envs: Sequence[int], name: str, given: Sequence[Any]) -> None:
        def command(rows: list[int], positions: list[int]) -> pb.Command:
            return commands.attribute(rows, pb.Attribute.SET, name, [given[at] for at in positions])

        self.ask(envs, command)
        if self.recovery:
            self.recovery.attributes.setdefault(name, {}).update(zip(envs, given, strict=True))

    def render(self) -> list[Any]:
        return self.ask(range(self.num_envs), lambda rows, _: commands.render(rows))

    def _settle(self, workers: list[Worker]) -> None:
        """Wait until these workers are idle. Their results stay to be received."""
        for worker in workers:
            while worker in self._posted:
                self._arrived.append(self._collect(worker))

    def _run(self, messages: dict[Worker, bytes], finish: Callable[[Worker], T]) -> list[T]:
        """Have all work at once, and hear all out before raising the first failure."""
        for worker, message in messages.items():
            worker.post(PROTOBUF, message)
        self.fleet.flush(first_ready=bool(self._posted))
        answers, errors = [], []
        for worker in messages:
            try:
                answers.append(finish(worker))
            except RemoteError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return answers

    def _by_worker(self, envs: Sequence[int]) -> dict[Worker, list[int]]:
        """For each worker concerned, the positions of its environments in `envs`, by row."""
        shares: dict[Worker, list[int]] = {}
        for at in sorted(range(len(envs)), key=envs.__getitem__):
            shares.setdefault(self.workers[bisect.bisect(self._starts, envs[at]) - 1], []).append(
                at
            )
        return shares

    def close(self) -> None:
        self.fleet.close([worker for worker in self.workers if worker not in self._posted])
