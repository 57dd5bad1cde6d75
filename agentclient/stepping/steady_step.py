"""The shortest way through a step, for a vector with one session in which nothing else happens.

A client that shares its core with a worker wakes with cold caches, and every Python call then takes
microseconds. envserver/core/steady_step.h is the compiled twin.
"""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import Any

from agentclient.stepping.info_batching import InfoBatcher
from agentclient.stepping.results import REWARD_TYPES, Results
from agentclient.transport.lock_step import LockStep
from envserver.core import compiled
from envserver.link.turns import LOCK_STEP
from envserver.wire.frames.codecs import Transition

# Given the actions and `copy`, it returns what Gymnasium's `step` does. Or it returns None, with
# nothing posted, if the actions do not fit the frame. Or it returns the deadline of a lock step
# that the caller has to collect, because a worker needs attention or its infos are unusual.
SteadyStep = Callable[[Any, bool], Transition | float | None]


def steady_step(
    lock_step: LockStep, results: Results, infos: InfoBatcher, timeout: float
) -> SteadyStep:
    fill, post, collect, slots = lock_step.fill, lock_step.post, lock_step.collect, lock_step.slots
    if compiled and results.lie_plainly_in(slots) and (action_slot := slots.actions[0]):
        arrays = action_slot.rows, slots.result_arrays(), slots.rewards.tag
        twin: SteadyStep = compiled.SteadyStep(
            post, collect, infos.batch, timeout, *arrays, REWARD_TYPES
        ).step
        return twin
    count, gather = len(lock_step.envs), results.gatherer(slots, lock_step.envs)

    def step(actions: Any, copy: bool) -> Transition | float | None:
        if not fill((actions,), 0, count):
            return None
        post(LOCK_STEP)
        sides = collect(deadline := monotonic() + timeout)
        if sides is None or (batched := infos.batch(sides) if sides else {}) is None:
            return deadline
        gather()
        transition: Transition = results.step_result(copy, batched)
        return transition

    return step
