"""Fair timing on a noisy machine: contenders take turns, and each is judged by its median round."""

from __future__ import annotations

import itertools
import os
import platform
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np

Step = Callable[[], Any]


def alternate(
    contenders: Mapping[str, Step], rounds: int, seconds: float
) -> dict[str, list[np.ndarray]]:
    """For each contender and round, how many seconds each of its calls took."""
    times: dict[str, list[np.ndarray]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, step in contenders.items():
            stamps = [perf_counter()]
            while stamps[-1] < stamps[0] + seconds:
                step()
                stamps.append(perf_counter())
            times[name].append(np.diff(stamps))
    return {name: each[1:] for name, each in times.items()}  # The first round warms up.


def ratio(
    over: list[np.ndarray], under: list[np.ndarray], of: Callable[..., Any] = np.median
) -> float:
    """The median, over the rounds, of one contender's time divided by another's."""
    return float(np.median([of(a) / of(b) for a, b in zip(over, under, strict=True)]))


def stepper(env: gymnasium.Env[Any, Any]) -> Step:
    """Steps with random actions, and resets when an episode ends."""
    env.reset(seed=0)
    next_action = _actions(env)

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(next_action())
        if terminated or truncated:
            env.reset()

    return step


def vector_stepper(envs: Any) -> Step:
    envs.reset(seed=0)
    next_action = _actions(envs)
    return lambda: envs.step(next_action())


def _actions(env: Any) -> Step:
    env.action_space.seed(0)
    return itertools.cycle([env.action_space.sample() for _ in range(997)]).__next__


def machine() -> str:
    names = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    ]
    processor = names[0].partition(": ")[2] if names else platform.machine()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, Python {platform.python_version()}"
    )
