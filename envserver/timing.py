"""Fair timing on a noisy machine, for `agentclient bench` and the benchmarks alike."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any, TypeVar

import gymnasium

Step = Callable[[], object]
Name = TypeVar("Name")
Figure = TypeVar("Figure")

PASSES = 5


def in_turns(
    contenders: Mapping[Name, Callable[[], Figure]], warm_up: bool = True
) -> dict[Name, list[Figure]]:
    """Each one's figure in each pass. They take turns, so that a noisy moment hits all alike."""
    passes = [[each() for each in contenders.values()] for _ in range(PASSES + warm_up)][warm_up:]
    return {name: [each[at] for each in passes] for at, name in enumerate(contenders)}


def median_ratio(over: Sequence[float], under: Sequence[float]) -> float:
    return statistics.median(a / b for a, b in zip(over, under, strict=True))


def stepper(env: Any) -> Step:
    """For an environment, which it resets when an episode ends, or for a vector."""
    env.reset(seed=0)
    env.action_space.seed(0)
    # Drawn ahead, because sampling an action can take longer than a step.
    next_action = itertools.cycle([env.action_space.sample() for _ in range(251)]).__next__
    if not isinstance(env, gymnasium.Env):
        return lambda: env.step(next_action())

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(next_action())
        if terminated or truncated:
            env.reset()

    return step


def seconds_per_step(step: Step, seconds: float) -> float:
    """The mean over about that long."""
    start, count = perf_counter(), 0
    while (elapsed := perf_counter() - start) < seconds or not count:
        step()
        count += 1
    return elapsed / count
