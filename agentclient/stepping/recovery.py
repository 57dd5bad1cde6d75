"""Replaces a vector's failed workers, as long as that seems to help."""

from __future__ import annotations

import contextlib
import logging
import signal
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from agentclient.errors import (
    EnvError,
    EnvRaisedError,
    MovedError,
    NoAttributeError,
    RefusedError,
    RemoteError,
    ServerUnavailableError,
    unraised,
    with_cause,
)
from agentclient.servers.fleet import Fleet
from agentclient.stepping.results import Results
from agentclient.transport import commands
from agentclient.transport.worker import Worker, pack
from envserver.link.turns import REPLAY
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb

log = logging.getLogger("agentclient")

_MEMORY = ("failures", "_seeds", "_attributes", "_restarts_of", "_cut_short", "_replayed")
_LOST_CALLS = (
    "a restarted environment lacks whatever your calls of %s had changed; only set_attr is repeated"
)


_MOST_KILLS = 5  # At one step. A kill comes from outside, so a second one proves little.


class Restarts(NamedTuple):
    """What a vector does when an environment fails."""

    most: int  # In a row.
    replays: bool


class Recovery:
    """Remembers what a new worker must be told. The worker's group decides what follows from it."""

    def __init__(self, fleet: Fleet, results: Results, restarts: Restarts) -> None:
        self.restarts = 0
        self._seeds: dict[int, int] = {}  # The last one given to each environment.
        # What set_attr set, such as a curriculum: packed, by environment and name, oldest first.
        self._attributes: dict[tuple[int, str], bytes] = {}
        self.failures: dict[int, int] = {}  # Each one's failures since it ended an episode.
        self.on_error: Callable[[EnvError], object] | None = None  # Told in place of the log.
        self._fleet = fleet
        self._results = results
        self._max_restarts, self._replays = restarts
        self._replayed: set[int] = set()  # Whose next step clears their record.
        self._failed_at: dict[Worker, list[int]] = {}  # The serial of each failure since progress.
        self._restarts_of: dict[int, int] = {}  # Those that lost episodes, by a worker's first.
        self._cut_short: set[int] = set()  # Whose next episode's end is only a report of failure.
        self._called: set[str] = set()
        self._warned = {"render", "action_masks"}  # Those two change nothing.

    def replace(self, worker: Worker, error: RemoteError) -> None:
        """Give `worker` a new process, or raise the failure that is one too many."""
        hopeless: set[int] = set()
        has_moved = False
        while True:
            cause = error.cause if isinstance(error, EnvError) else str(error)
            if not isinstance(error, MovedError):
                self._count(worker, error, cause)
            if isinstance(error, EnvError):
                hopeless.update(_suspects(worker, error) if self._is_repeat(worker, error) else ())
                self._failed_at[worker] = [*self._failures_here(worker), worker.serial]
            elif not isinstance(error, MovedError):
                self._fleet.evacuate(worker, error)
            has_moved |= not isinstance(error, EnvError)
            self.restarts += 1
            worker.death = None
            try:
                if isinstance(error, EnvError):
                    (self.on_error or _log_restart)(error)
                    self._fleet.session_of(worker).restart(worker)
                if self._replays:
                    self._replay(worker, cause, hopeless, has_moved)
                else:
                    self._restore_state(worker, cause)
                return
            except (EnvError, ServerUnavailableError) as another:
                error, worker.death = another, unraised(another)
            except RefusedError as refusal:
                worker.death = unraised(refusal)
                raise

    def repeats_command(self, worker: Worker, error: EnvError) -> bool:
        """Whether a command whose worker has died is to be given to a new one."""
        return self._replays and worker.death is not None and not self._is_repeat(worker, error)

    def _failures_here(self, worker: Worker) -> list[int]:
        return [each for each in self._failed_at.get(worker, ()) if each == worker.serial]

    def _is_repeat(self, worker: Worker, error: EnvError) -> bool:
        allowed = _MOST_KILLS if error.signal == signal.SIGKILL else 1
        return len(self._failures_here(worker)) >= allowed

    def _count(self, worker: Worker, error: RemoteError, cause: str) -> None:
        for env in _suspects(worker, error):
            failures = self.failures[env] = self.failures.get(env, 0) + 1
            if failures > self._max_restarts:
                cause += (
                    f" (giving up after {self._max_restarts} restarts in a row with no episode "
                    "completed)"
                )
                if isinstance(error, EnvError):
                    raise with_cause(error, cause) from None
                raise ServerUnavailableError(cause) from None

    def _restore_state(self, worker: Worker, cause: str) -> None:
        for attribute in self._attributes_of(worker):
            worker.run(pb.Command(attribute=attribute))
        recover, ended = self._loss(worker, cause), self._results.ended()
        recover.ended.extend(row for row, env in enumerate(worker.envs) if env in ended)
        worker.run(pb.Command(recover=recover))
        self._note_loss(worker, worker.envs)

    def _replay(self, worker: Worker, cause: str, hopeless: set[int], has_moved: bool) -> None:
        """An episode that had just ended is lost too, or its successor would differ unannounced."""
        request = pb.Replay(
            recover=self._loss(worker, cause),
            attributes=self._attributes_of(worker),
            serial=worker.serial,
            journal=worker.mirror.hold()() if has_moved else None,
            hopeless=[env - worker.envs.start for env in hopeless],
        )
        if request.ByteSize() > worker.max_message:
            request.ClearField("journal")
        rows = commands.read_values(
            worker.encoding, worker.exchange(REPLAY, worker.message(request)), None
        )
        lost = [env for row, env in enumerate(worker.envs) if row in rows]
        self._replayed = (self._replayed | {*worker.envs}) - {*lost}
        for env in lost:
            why = "fails there again" if env in hopeless else "cannot be replayed exactly"
            log.warning("environment %d %s, so its episode is truncated", env, why)
        if lost:
            self._note_loss(worker, lost)

    def _attributes_of(self, worker: Worker) -> list[pb.Attribute]:
        first, verb = worker.envs.start, pb.Attribute.SET
        return [
            pb.Attribute(rows=[env - first], name=name, verb=verb, arguments=packed)
            for (env, name), packed in self._attributes.items()
            if env in worker.envs
        ]

    def _loss(self, worker: Worker, cause: str) -> pb.Recover:
        observations = [*map(self._results.observation_of, worker.envs)]
        return pb.Recover(
            cause=cause,
            observations=pack(worker.encoding, observations, "observations"),
            seeds=pack(worker.encoding, [self._seeds.get(env) for env in worker.envs], "seeds"),
            restarts=self._restarts_of.get(worker.envs.start, 0) + 1,
        )

    def _note_loss(self, worker: Worker, lost: Sequence[int]) -> None:
        first = worker.envs.start
        self._restarts_of[first] = self._restarts_of.get(first, 0) + 1
        self._cut_short.update(lost)
        if not self._replays:
            self._warn_of_calls(worker)

    def _warn_of_calls(self, worker: Worker) -> None:
        for name in sorted(self._called - self._warned):
            self._warned.add(name)
            inspect = commands.attribute(worker.encoding, [0], pb.Attribute.INSPECT, name)
            with contextlib.suppress(EnvRaisedError, NoAttributeError, RefusedError):
                if worker.encoding.unpack(worker.run(inspect)) == ["method"]:
                    log.warning(_LOST_CALLS, name)

    def memory(self) -> Any:
        """What it has noted about the environments, for a snapshot."""
        serials = [worker.serial for worker in self._fleet.workers]
        return serials, {name: getattr(self, name).copy() for name in _MEMORY}

    def put_back(self, memory: Any) -> None:
        for worker, serial in zip(self._fleet.workers, memory[0], strict=True):
            worker.serial = serial
        vars(self).update({name: each.copy() for name, each in memory[1].items()})
        self._failed_at.clear()

    def seeding(self) -> list[Any]:
        """What decides the seeds after a failure, as plain data."""
        return [[*map(list, each.items())] for each in (self._seeds, self._restarts_of)]

    def take_seeding(self, seeding: list[Any]) -> None:
        self._seeds, self._restarts_of = map(dict, seeding)

    def note_call(self, name: str) -> None:
        self._called.add(name)

    def note_attribute(self, name: str, given: dict[int, Any]) -> None:
        encoding = self._fleet.workers[0].encoding
        for env, value in given.items():
            self._attributes.pop((env, name), None)
            self._attributes[env, name] = encoding.pack([value])

    def note_seeds(self, envs: Sequence[int], seeds: Sequence[Any]) -> None:
        self._seeds |= {e: s for e, s in zip(envs, seeds, strict=True) if type(s) is int and s >= 0}

    def note_reset(self, envs: Sequence[int]) -> None:
        self._cut_short.difference_update(envs)

    def note_step(self, envs: Sequence[int], ended: Collection[int]) -> None:
        """An environment that completes an episode has a clean record again."""
        for env in (self.failures.keys() & {*ended, *self._replayed} & {*envs}) - self._cut_short:
            del self.failures[env]
        self._cut_short.difference_update(envs)


def _suspects(worker: Worker, error: RemoteError) -> Sequence[int]:
    index = error.env_index if isinstance(error, EnvError) else None
    return [index] if index is not None and index in worker.envs else worker.envs


def _log_restart(error: EnvError) -> None:
    log.warning(
        "%s; restarting its worker", one_line(error.cause), extra={"error": unraised(error)}
    )
