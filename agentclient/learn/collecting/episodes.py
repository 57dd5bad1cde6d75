"""Episodes: the count of those under way, and what is kept of a completed one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from agentclient.infos import InfoReader, InfoValues

WINDOW = 100  # Episodes in a running mean.


class Episode(NamedTuple):
    step: int  # The run's transitions when it ended.
    env: int
    total_reward: float
    length: int
    info: InfoValues = ()


class Tally:
    """Each environment's return and length so far."""

    def __init__(self, count: int, reader: InfoReader) -> None:
        self.totals, self.lengths = np.zeros(count), np.zeros(count, np.int64)
        self.needs_infos = bool(reader.keys)
        self._reader = reader
        self._completed: list[Episode] = []

    def complete(self, env: int, run_steps: int, info: dict[Any, Any]) -> None:
        """Call `restart` afterwards."""
        total, length = self.totals.item(env), self.lengths.item(env)
        values = self._reader.read(info) if self.needs_infos else ()
        self._completed.append(Episode(run_steps, env, total, length, values))

    def restart(self, envs: int | slice) -> None:
        self.totals[envs] = self.lengths[envs] = 0

    def take(self) -> list[Episode]:
        """Those that have been completed since the last call."""
        completed, self._completed = self._completed, []
        return completed
