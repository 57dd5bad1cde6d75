"""The moment between two updates, which is all that a checkpoint may describe."""

from __future__ import annotations

from typing import Any

from agentclient.errors import EnvError, RefusedError, ReplayError
from agentclient.learn.algorithms.learner import Learner
from agentclient.learn.collecting.collector import Collector
from agentclient.learn.runs.under_way import UnderWay, cannot_go_on
from agentclient.recording import RecordingError


class Boundary:
    """Cheap enough to make after every update."""

    def __init__(self, envs: Any, collector: Collector, learner: Learner) -> None:
        self._recordings, self._seeding = envs._hold_episodes()
        self._generator = learner.generator.get_state()
        self._updates = learner.updates
        self._returns = collector.tally.totals.tolist()
        self._lengths = collector.tally.lengths.tolist()
        self._discounted_returns = [*learner.discounted_returns]

    def go_back(self, learner: Learner) -> UnderWay | None:
        """Undo the draws of a collection that was given up. None if an update has begun since."""
        if learner.updates != self._updates:
            return None
        learner.generator.set_state(self._generator)
        if (recordings := self._recordings.files()) is None:
            return None
        return UnderWay(
            recordings=recordings,
            returns=self._returns,
            lengths=self._lengths,
            discounted_returns=self._discounted_returns,
            seeding=self._seeding,
        )


def replay_episodes(envs: Any, earlier: UnderWay) -> tuple[Any, Any]:
    """Returns what a reset does."""
    try:
        start: tuple[Any, Any] = envs._resume_episodes(earlier.recordings, earlier.seeding)
    except (EnvError, RecordingError, RefusedError, ReplayError) as error:
        raise cannot_go_on(str(error).splitlines()[0]) from None
    return start


def take_up(earlier: UnderWay, collector: Collector, learner: Learner) -> None:
    collector.tally.totals[:], collector.tally.lengths[:] = earlier.returns, earlier.lengths
    learner.discounted_returns[:] = earlier.discounted_returns
