"""Timing steps and whole pieces of work in turns, and printing what was found."""

from __future__ import annotations

import functools
import json
import os
import platform
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from envserver.timing import Step, in_turns, median_ratio, seconds_per_step

DOCS = Path(__file__).parents[2] / "docs"
SIMULATORS = Path(__file__).with_name("simulators.py")
TRANSPORTS: dict[Any, str] = {"shm": "shared memory", "tcp": "tcp", "grpc": "gRPC"}
HEADLINE = "headline: "

# A core that has been idle is slow for a while, and the contender after one that uses a single
# core would pay for that in every pass.
_LEAD_IN_SECONDS = 0.2


def alternate(contenders: Mapping[Any, Step], seconds: float = 0.3) -> dict[Any, list[np.ndarray]]:
    """For each contender and pass, how many seconds each of its calls took."""

    def times(step: Step) -> np.ndarray:
        seconds_per_step(step, _LEAD_IN_SECONDS)
        stamps = [perf_counter()]
        while stamps[-1] < stamps[0] + seconds:
            step()
            stamps.append(perf_counter())
        return np.diff(stamps)

    timers = {name: functools.partial(times, step) for name, step in contenders.items()}
    return in_turns(timers, warm_up=False)


def ratio(
    over: list[np.ndarray], under: list[np.ndarray], of: Callable[..., Any] = np.median
) -> float:
    """Of two contenders' results from `alternate`."""
    return median_ratio([*map(of, over)], [*map(of, under)])


def timed(work: Callable[[], object], clock: Callable[[], float] = perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def ratio_of(over: Callable[[], float], under: Callable[[], float]) -> float:
    """Each returns its seconds."""
    return median_ratio(*in_turns({"over": over, "under": under}).values())


def headline(work: str, speeds: dict[str, float]) -> None:
    """A row for the first table of docs/performance.md: our speed against each alternative."""
    print(HEADLINE + json.dumps([work, speeds]), flush=True)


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
