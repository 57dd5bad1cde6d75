"""Replaces a vector's failed workers, as long as that seems to help."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Collection, Sequence
from typing import Any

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
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb

log = logging.getLogger("agentclient")

_MEMORY = ("failures", "_seeds", "_attributes", "_restarts_of", "_cut_short")
_LOST_CALLS = (
    "a restarted environment lacks whatever your calls of %s had changed; only set_attr is repeated"
)


class Recovery:
    """Remembers what a new worker must be told. The worker's group decides what follows from it."""

    def __init__(self, fleet: Fleet, results: Results, max_restarts: int) -> None:
        self.restarts = 0
        self._seeds: dict[int, int] = {}  # The last one given to each environment.
        # What set_attr set, such as a curriculum: packed, by environment and name, oldest first.
        self._attributes: dict[tuple[int, str], bytes] = {}
        self.failures: dict[int, int] = {}  # Each one's failures since it ended an episode.
        self._fleet = fleet
        self._results = results
        self._max_restarts = max_restarts
        self._restarts_of: dict[Worker, int] = {}
        self._cut_short: set[int] = set()  # Whose next episode's end is only a report of failure.
        self._called: set[str] = set()
        self._warned = {"render", "action_masks"}  # Those two change nothing.

    def replace(self, worker: Worker, error: RemoteError) -> None:
        """Give `worker` a new process, or raise the failure that is one too many."""
        while True:
            cause = error.cause if isinstance(error, EnvError) else str(error)
            if not isinstance(error, MovedError):
                self._count(worker, error, cause)
            if not isinstance(error, EnvError | MovedError):
                self._fleet.evacuate(worker, error)
            self.restarts += 1
            self._restarts_of[worker] = self._restarts_of.get(worker, 0) + 1
            worker.death = None
            try:
                if isinstance(error, EnvError):
                    log.warning("%s; restarting its worker", one_line(cause))
                    self._fleet.session_of(worker).restart(worker)
                self._restore_state(worker, cause)
                return
            except (EnvError, ServerUnavailableError) as another:
                error, worker.death = another, unraised(another)
            except RefusedError as refusal:
                worker.death = unraised(refusal)
                raise

    def _count(self, worker: Worker, error: RemoteError, cause: str) -> None:
        index = error.env_index if isinstance(error, EnvError) else None
        for env in worker.envs if index is None else [index]:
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
        for (env, name), packed in self._attributes.items():
            if env in worker.envs:
                row, verb = env - worker.envs.start, pb.Attribute.SET
                again = pb.Attribute(rows=[row], name=name, verb=verb, arguments=packed)
                worker.run(pb.Command(attribute=again))
        observations = [*map(self._results.observation_of, worker.envs)]
        ended = self._results.ended()
        recover = pb.Recover(
            cause=cause,
            observations=pack(worker.encoding, observations, "observations"),
            seeds=pack(worker.encoding, [self._seeds.get(env) for env in worker.envs], "seeds"),
            restarts=self._restarts_of[worker],
            ended=[row for row, env in enumerate(worker.envs) if env in ended],
        )
        worker.run(pb.Command(recover=recover))
        self._cut_short.update(worker.envs)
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
        return {name: getattr(self, name).copy() for name in _MEMORY}

    def put_back(self, memory: Any) -> None:
        vars(self).update({name: each.copy() for name, each in memory.items()})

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
        for env in (self.failures.keys() & ended & {*envs}) - self._cut_short:
            del self.failures[env]
        self._cut_short.difference_update(envs)
