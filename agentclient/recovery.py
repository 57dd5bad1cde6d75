"""Replaces a vector's failed workers, as long as that seems to help."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from agentclient import commands
from agentclient.batch import Batch
from agentclient.errors import EnvError, MovedError, RemoteError, ServerUnavailableError, unraised
from agentclient.fleet import Fleet
from agentclient.worker import Worker, pack
from envserver.wire import envserver_pb2 as pb
from envserver.wire.text import one_line

log = logging.getLogger("agentclient")


class Recovery:
    """Remembers what a new worker must be told. The worker's group decides what follows from it."""

    def __init__(self, fleet: Fleet, batch: Batch, max_restarts: int) -> None:
        self.restarts = 0
        self.seeds: dict[int, Any] = {}  # The last one given to each environment.
        self.attributes: dict[str, dict[int, Any]] = {}  # What set_attr set, such as a curriculum.
        self.on_probation: dict[int, int] = {}  # Each one's failures since it ended an episode.
        self._fleet = fleet
        self._batch = batch
        self._max_restarts = max_restarts
        self._restarts_of: dict[Worker, int] = {}
        self._cut_short: set[int] = set()  # Whose next episode's end is only a report of failure.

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
                self._brief(worker, cause)
                return
            except (EnvError, ServerUnavailableError) as another:
                error, worker.death = another, unraised(another)

    def _count(self, worker: Worker, error: RemoteError, cause: str) -> None:
        index = error.env_index if isinstance(error, EnvError) else None
        for env in worker.envs if index is None else [index]:
            failures = self.on_probation[env] = self.on_probation.get(env, 0) + 1
            if failures > self._max_restarts:
                cause += (
                    f" (giving up after {self._max_restarts} restarts in a row with no episode "
                    "completed)"
                )
                if isinstance(error, EnvError):
                    raise type(error)(cause, index, error.remote_traceback) from None
                raise ServerUnavailableError(cause) from None

    def _brief(self, worker: Worker, cause: str) -> None:
        for name, by_env in self.attributes.items():
            if envs := [env for env in worker.envs if env in by_env]:
                rows = [env - worker.envs.start for env in envs]
                worker.run(
                    commands.attribute(rows, pb.Attribute.SET, name, [by_env[e] for e in envs])
                )
        recover = pb.Recover(
            cause=cause,
            observations=pack([*map(self._batch.observation_of, worker.envs)], "observations"),
            seeds=pack([self.seeds.get(env) for env in worker.envs], "seeds"),
            restarts=self._restarts_of[worker],
        )
        worker.run(pb.Command(recover=recover))
        self._cut_short.update(worker.envs)

    def note_reset(self, envs: Sequence[int]) -> None:
        self._cut_short.difference_update(envs)

    def note_step(self, envs: Sequence[int]) -> None:
        """An environment that completes an episode has a clean record again."""
        ended = np.flatnonzero(self._batch.terminated | self._batch.truncated).tolist()
        for env in (self.on_probation.keys() & ended & {*envs}) - self._cut_short:
            del self.on_probation[env]
        self._cut_short.difference_update(envs)
