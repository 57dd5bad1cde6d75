"""A vector's workers, driven together: what the Gymnasium and SB3 adapters both stand on."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from agentclient.errors import RefusedError, busy_error
from agentclient.servers.fleet import Fleet
from agentclient.stepping import snapshots
from agentclient.stepping.actions import action_columns
from agentclient.stepping.info_batching import InfoBatcher, Part, batch_infos
from agentclient.stepping.lock_steps import LockSteps, lock_steps_of
from agentclient.stepping.recovery import Recovery
from agentclient.stepping.results import Results
from agentclient.stepping.steady_step import SteadyStep
from agentclient.stepping.worker_steps import WorkerSteps
from agentclient.transport import commands
from agentclient.transport.worker import Worker
from envserver.link.turns import COMMAND
from envserver.link.waiting import sleep
from envserver.wire import envserver_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")


def _guarded(method: Callable[Concatenate[Driver, P], T]) -> Callable[Concatenate[Driver, P], T]:
    @functools.wraps(method)
    def guard(driver: Driver, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not driver.calling.acquire(False):
            raise busy_error()
        fleet = driver.fleet
        try:
            if fleet.sessions[0].ended:
                raise fleet.closed_error()
            if fleet.displaced:
                driver.bring_home()
            return method(driver, *args, **kwargs)
        except BaseException as error:
            raise fleet.interrupted(error) from error.__cause__
        finally:
            driver.calling.release()

    return guard


class Driver:
    """Arrays land in `results`. Methods return parts, which say whose they are and hold infos.

    A step of all environments is a lock step where it can be. Anything else, and any lock step in
    which something goes wrong, is handled worker by worker.
    """

    def __init__(self, fleet: Fleet, autoresets: bool, max_restarts: int | None) -> None:
        self.fleet = fleet
        self.workers = fleet.workers
        self.num_envs = self.workers[-1].envs.stop
        self.calling = threading.Lock()
        # Recovery needs the last observations, which a failed step may overwrite in the frame.
        steps = lock_steps_of(fleet)
        shared = steps[0].slots if len(steps) == 1 and max_restarts is None else None
        self.results = Results(self.workers[0].observations, self.num_envs, shared)
        self.recovery = (
            None if max_restarts is None else Recovery(fleet, self.results, max_restarts)
        )
        self._actions = self.workers[0].actions
        self._autoresets = autoresets
        self._encoding = self.workers[0].encoding
        self._steps = WorkerSteps(fleet, self.results, self.recovery)
        self._infos = InfoBatcher([len(worker.envs) for worker in self.workers])
        self._lock_steps = LockSteps(fleet, self.results, self._infos)
        self._lock_steps_moves = fleet.moves
        self._steady: SteadyStep | None = None  # While nothing has happened but lock steps.
        self._lock_step_posted = False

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

    def step(self, actions: Any, copy: bool) -> Any:
        """`send_all` and `receive_all` in one. Returns what Gymnasium's `step` does.

        `_guarded` is written out, because every Python call counts here.
        """
        if not self.calling.acquire(False):
            raise busy_error()
        fleet = self.fleet
        try:
            if fleet.sessions[0].ended:
                raise fleet.closed_error()
            outcome = self._steady and self._steady(actions, copy)
            if type(outcome) is tuple:
                return outcome
            if type(outcome) is float:
                locked, self._lock_steps.deadline = True, outcome
            else:
                if fleet.displaced:
                    self.bring_home()
                locked = self._post_all(self.columns(actions, self.num_envs), first_ready=False)
            sides = self._collect_lock_step() if locked else None
            return self.results.step_result(copy, self._batch_infos(sides))
        except BaseException as error:
            raise fleet.interrupted(error) from error.__cause__
        finally:
            self.calling.release()

    def _batch_infos(self, sides: Sequence[bytes] | None) -> dict[str, Any]:
        """Of a lock step. Without its sides, of a step that is yet to land worker by worker."""
        if sides is None:
            return batch_infos(self._steps.land(), self.num_envs)
        if not sides:
            return {}
        infos: dict[str, Any] | None = self._infos.batch(sides)
        if infos is None:
            infos = batch_infos(parts := self._parts(sides), self.num_envs)
            self._infos.learn(parts)
        return infos

    @_guarded
    def send_all(self, columns: list[Any], first_ready: bool) -> None:
        self._lock_step_posted = self._post_all(columns, first_ready)
        self._steady = None
        self._steps.unreceived.fill(True)

    def _post_all(self, columns: list[Any], first_ready: bool) -> bool:
        """Whether it has gone as a lock step."""
        self._leave_lock_steps()
        steps = self._steps
        if steps.posted or steps.arrived or steps.needs_reset or not self._autoresets:
            self._check_may_step(range(self.num_envs))
        if not (first_ready or any(worker.death for worker in self.workers)):
            if self._lock_steps_moves != self.fleet.moves:
                self._lock_steps = LockSteps(self.fleet, self.results, self._infos)
                self._lock_steps_moves = self.fleet.moves
            if self._lock_steps.post(columns):
                self._steady = self._lock_steps.steady if self._may_be_steady() else None
                return True
        steps.post_all(columns, first_ready)
        return False

    def _may_be_steady(self) -> bool:
        """Whether a lock step leaves nothing to check before it, or to note after it."""
        return self._autoresets and not (
            self.fleet.displaced
            or self.results.has_vector_rewards
            or (self.recovery and self.recovery.failures)
        )

    def _collect_lock_step(self) -> Sequence[bytes] | None:
        """The side messages. None if it goes on worker by worker, and is yet to land."""
        if (sides := self._lock_steps.collect()) is None:
            self._lock_step_posted = True
            self._leave_lock_steps()
        elif self.recovery and self.recovery.failures:
            self.recovery.note_step(range(self.num_envs))
        return sides

    def _leave_lock_steps(self) -> None:
        """One that is under way goes on worker by worker."""
        if self._lock_step_posted:
            self._steps.take_over_lock_step(self._lock_steps.deadline)
        self._steady, self._lock_step_posted = None, False

    def _parts(self, sides: Sequence[bytes]) -> list[Part]:
        read, parts = self._steps.side_reader.read, []
        for worker, packed in zip(self.workers, sides, strict=True):
            side = read(packed, len(worker.envs)) if packed else {}
            self.results.gather_vector_rewards(worker.envs, side)
            parts.append(Part(worker.envs, side))
        if self.results.has_vector_rewards:
            self._steady = None
        return parts

    @_guarded
    def receive_all(self) -> list[Part]:
        """The results of `send_all`, in order."""
        posted, self._lock_step_posted = self._lock_step_posted, False
        if posted and (sides := self._collect_lock_step()) is not None:
            parts = self._parts(sides) if sides else [Part(range(self.num_envs), {})]
        else:
            parts = self._steps.land()
        self._steps.unreceived.fill(False)
        return parts

    @_guarded
    def all_answer_within(self, seconds: float) -> bool:
        """Whether `receive_all` would no longer wait."""
        self._leave_lock_steps()
        deadline = monotonic() + seconds
        return all(worker.death or sleep([worker.link], deadline) for worker in self._steps.posted)

    def bring_home(self) -> None:
        self._leave_lock_steps()
        self.fleet.bring_home()

    @_guarded
    def send(self, columns: list[Any], envs: list[int]) -> None:
        self._check_may_step(envs)
        self._leave_lock_steps()
        self._steps.send(columns, envs)

    @_guarded
    def receive(self, min_envs: int) -> list[Part]:
        """Every result that is ready, once there are `min_envs` of them."""
        self._leave_lock_steps()
        return self._steps.receive(min_envs)

    def _check_may_step(self, envs: Sequence[int]) -> None:
        """The workers check for themselves, but one's refusal would not stop the others."""
        for env in envs:
            if self._steps.unreceived[env]:
                why = "has an action already; recv its result first"
            elif env in self._steps.needs_reset:
                why = "needs a reset: it is new, or a failure lost its last result"
            elif not self._autoresets and (
                self.results.terminated[env] or self.results.truncated[env]
            ):
                why = "has ended its episode and autoreset is off; reset it"
            else:
                continue
            raise RefusedError(f"environment {env} {why}")

    @_guarded
    def reset(self, envs: Sequence[int], seeds: list[Any], options: list[Any]) -> list[Part]:
        """Reset `envs`, which ascend. Results of theirs that were never received are dropped."""

        def command(rows: list[int], positions: list[int]) -> pb.Command:
            chosen = [seeds[at] for at in positions], [options[at] for at in positions]
            return commands.reset(self._encoding, rows, *chosen)

        steps = self._steps
        shares, messages = self._prepare(envs, command)
        steps.arrived = [rest for part in steps.arrived if (rest := part.without({*envs})).envs]
        steps.unreceived[envs] = False
        steps.needs_reset.update(envs)
        if self.recovery:
            self.recovery.note_seeds(envs, seeds)

        def finish(worker: Worker) -> Part:
            own = [envs[at] for at in shares[worker]]
            return steps.finish(worker, own, COMMAND, messages[worker])

        parts = steps.run(messages, finish)
        steps.needs_reset.difference_update(envs)
        if self.recovery:
            self.recovery.note_reset(envs)
        return parts

    def _prepare(
        self, envs: Sequence[int], command: Callable[[list[int], list[int]], pb.Command]
    ) -> tuple[dict[Worker, list[int]], dict[Worker, bytes]]:
        """Each worker's positions in `envs`, and its message, once those workers are idle."""
        shares = self._steps.by_worker(envs)
        messages = {
            worker: worker.message(
                command([envs[at] - worker.envs.start for at in positions], positions)
            )
            for worker, positions in shares.items()
        }
        self._leave_lock_steps()
        self._steps.settle(list(shares))
        return shares, messages

    @_guarded
    def ask(
        self, envs: Sequence[int], command: Callable[[list[int], list[int]], pb.Command]
    ) -> list[Any]:
        """One value from each of `envs`. `command` is given a worker's rows and their positions."""
        shares, messages = self._prepare(envs, command)

        def finish(worker: Worker) -> Any:
            packed = self._steps.answer(worker, COMMAND, messages[worker], False)
            return commands.read_values(self._encoding, packed, len(shares[worker]))

        answers = self._steps.run(messages, finish)
        found = dict(zip(itertools.chain(*shares.values()), itertools.chain(*answers), strict=True))
        return [found[at] for at in range(len(envs))]

    def attribute(
        self, envs: Sequence[int], verb: pb.Attribute.Verb, name: str, arguments: Any = None
    ) -> list[Any]:
        return self.ask(
            envs, lambda rows, _: commands.attribute(self._encoding, rows, verb, name, arguments)
        )

    def set_attribute(self, envs: Sequence[int], name: str, given: Sequence[Any]) -> None:
        def command(rows: list[int], positions: list[int]) -> pb.Command:
            own = [given[at] for at in positions]
            return commands.attribute(self._encoding, rows, pb.Attribute.SET, name, own)

        self.ask(envs, command)
        if self.recovery:
            self.recovery.note_attribute(name, envs, given)

    def render(self) -> list[Any]:
        return self.ask(range(self.num_envs), lambda rows, _: commands.render(rows))

    @_guarded
    def snapshot(self, client_state: Any = None) -> snapshots.Snapshot:
        if self._steps.unreceived.any():
            raise RefusedError("some results have not been received; recv them before a snapshot")
        memory = self.recovery and self.recovery.memory()
        state = (self.results.copies(), {*self._steps.needs_reset}, memory, client_state)
        return snapshots.Snapshot(self.fleet.sessions, state)

    @_guarded
    def restore(self, snapshot: snapshots.Snapshot) -> Any:
        """Results that were never received are dropped. Returns the client's state."""
        snapshots.check_restorable(snapshot, self.fleet.sessions)
        self._leave_lock_steps()
        if self._steps.unreceived.any():
            self._steps.abandon()
        if len(self.fleet.sessions) > 1:  # If one fails, those before it have gone back already.
            self._steps.needs_reset.update(range(self.num_envs))
        results, needs_reset, memory, state = snapshots.restore(snapshot, self.fleet.sessions)
        self.results.put_back(results)
        self._steps.needs_reset = {*needs_reset}
        if self.recovery:
            self.recovery.put_back(memory)
        return state

    def close(self) -> None:
        if self.calling.locked():
            raise busy_error()
        if self.fleet.ended:
            return
        busy = self.workers if self._lock_step_posted else self._steps.posted
        self._steady = None
        for view_of_memory in ("results", "_lock_steps", "_steps"):
            self.__dict__.pop(view_of_memory, None)
        self.fleet.close([worker for worker in self.workers if worker not in busy])
