"""Fair timing on a noisy machine: contenders take turns, and each is judged by its median round."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from envserver.timing import Step, seconds_per_step

DOCS = Path(__file__).parents[1] / "docs"
SIMULATORS = Path(__file__).with_name("simulators.py")
TRANSPORTS: dict[Any, str] = {"shm": "shared memory", "tcp": "tcp", "grpc": "gRPC"}
PASSES = 5
LEAD_IN_SECONDS = 0.2

Case = TypeVar("Case")


def alternate(
    contenders: Mapping[str, Step], rounds: int, seconds: float
) -> dict[str, list[np.ndarray]]:
    """For each contender and round, how many seconds each of its calls took.

    Each turn has a lead-in that is not timed. A core that has been idle is slow for a while, and
    the contender after one that uses a single core would pay for that in every round.
    """
    times: dict[str, list[np.ndarray]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, step in contenders.items():
            seconds_per_step(step, LEAD_IN_SECONDS)
            stamps = [perf_counter()]
            while stamps[-1] < stamps[0] + seconds:
                step()
                stamps.append(perf_counter())
            times[name].append(np.diff(stamps))
    return times


def ratio(
    over: list[np.ndarray], under: list[np.ndarray], of: Callable[..., Any] = np.median
) -> float:
    """The median, over the rounds, of one contender's time divided by another's."""
    return float(np.median([of(a) / of(b) for a, b in zip(over, under, strict=True)]))


def in_passes(
    measure: Callable[[Case], dict[str, float]], cases: Iterable[Case]
) -> dict[Case, dict[str, float]]:
    """For each case, the median of each figure over several passes through all the cases.

    A slow spell of one core can outlast all the rounds of a measurement, but seldom several passes.
    """
    found: dict[Case, list[dict[str, float]]] = {case: [] for case in cases}
    for _ in range(PASSES):
        for case, passes in found.items():
            passes.append(measure(case))
    return {
        case: {name: float(np.median([each[name] for each in passes])) for name in passes[0]}
        for case, passes in found.items()
    }


def table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    """Markdown, with every column but the first to the right."""
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def machine() -> str:
    names = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    ]
    processor = names[0].partition(": ")[2] if names else platform.machine()
    kernel, python = platform.release().partition("-")[0], platform.python_version()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, Linux {kernel}, Python {python}"
