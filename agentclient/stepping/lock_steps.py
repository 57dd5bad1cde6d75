"""A lock step of a whole vector: one for each of its sessions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from time import monotonic
from typing import Any

from agentclient.servers.fleet import Fleet
from agentclient.stepping.info_batching import InfoBatcher
from agentclient.stepping.results import Results
from agentclient.stepping.steady_step import SteadyStep, steady_step
from agentclient.transport.lock_step import LockStep
from envserver.link.turns import LOCK_STEP


def lock_steps_of(fleet: Fleet) -> list[LockStep]:
    """In the order of their environments. None at all, unless every session can take them."""
    found = [session.lock_step for session in fleet.sessions if session.lock_step]
    worker = fleet.workers[0]
    if len(found) < len(fleet.sessions) or not (worker.observations.fixed and worker.actions.fixed):
        return []
    return sorted(found, key=lambda each: each.envs.start)


class LockSteps:
    """Good for as long as the fleet's sessions stay the same."""

    def __init__(self, fleet: Fleet, results: Results, infos: InfoBatcher) -> None:
        self._steps = lock_steps_of(fleet)
        self._gatherers = [results.gatherer(each.slots, each.envs) for each in self._steps]
        self._timeout = max(session.timeout for session in fleet.sessions)
        self.steady: SteadyStep | None = None
        if len(self._steps) == 1 and not fleet.workers[0].actions.nested:
            self.steady = steady_step(self._steps[0], results, infos, self._timeout)
        self._num_envs = fleet.workers[-1].envs.stop
        self._silent = [  # The side messages of a session that has none.
            [b""] * sum(worker.envs.start in each.envs for worker in fleet.workers)
            for each in self._steps
        ]
        self.deadline = math.inf

    def post(self, columns: Sequence[Any]) -> bool:
        """False, with nothing posted, if the actions do not fit the frames."""
        steps = self._steps
        for each in steps:
            if not each.fill(columns, each.envs.start, self._num_envs):
                return False
        for each in steps:
            each.post(LOCK_STEP)
        self.deadline = monotonic() + self._timeout
        return bool(steps)

    def collect(self) -> Sequence[bytes] | None:
        """Gather the results, and return every worker's side message, or none if all are empty.

        None means that some worker needs attention. Nothing is gathered then.
        """
        answers = []
        for each in reversed(self._steps):  # After the last to start, few need another sleep.
            if (sides := each.collect(self.deadline)) is None:
                return None
            answers.append(sides)
        for gather in self._gatherers:
            gather()
        if not any(answers):
            return ()
        pairs = zip(reversed(answers), self._silent, strict=True)
        joined = [side for sides, silent in pairs for side in sides or silent]
        return joined if any(joined) else ()
