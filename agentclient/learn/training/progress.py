"""How a run is going: as a value for callbacks, and as a bar or lines of text for people."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from agentclient.infos import describe_means
from agentclient.learn.inference.trained_policy import TrainedPolicy

_LINE_SECONDS = 5.0


@dataclass(frozen=True)
class Progress:
    """A run after one of its updates.

    Attributes:
        run_dir: Its directory.
        steps: Transitions so far.
        total_steps: The budget.
        seconds: Spent on training, without start-up or evaluation.
        episodes: How many have ended.
        mean_return: Of the last 100 episodes, or None before the first.
        returns: Of the episodes that ended since the last update.
        info: For each key of `log_info`, its mean over the last 100 episodes, or None.
        evaluation: The result of `eval_every`, if there was an evaluation after this update.
    """

    run_dir: Path
    steps: int
    total_steps: int
    seconds: float
    episodes: int
    mean_return: float | None
    returns: tuple[float, ...]
    info: dict[str, float | None] = field(default_factory=dict, hash=False)
    evaluation: dict[str, Any] | None = field(default=None, hash=False)

    @functools.cached_property
    def policy(self) -> TrainedPolicy:
        """A copy of the policy after this update. It is made when the callback first reads this."""
        if not (copy_policy := vars(self).get("_copy_policy")):
            raise RuntimeError("training has moved on; read progress.policy inside the callback")
        policy: TrainedPolicy = copy_policy()
        return policy

    def __getstate__(self) -> dict[str, Any]:
        """A callback may send its progress to another process, which gets the figures alone."""
        return {k: v for k, v in vars(self).items() if k not in ("policy", "_copy_policy")}


def offer_policy(progress: Progress, copy_policy: Callable[[], TrainedPolicy] | None) -> None:
    """It is no field, so that a list of every update's progress does not hold every policy."""
    vars(progress)["_copy_policy"] = copy_policy


class Display:
    def __init__(self, steps: int, total_steps: int) -> None:
        self._next_line = -math.inf
        self._bar = tqdm(
            total=total_steps,
            initial=steps,
            file=sys.stdout,
            disable=None,  # Unless it is a terminal.
            dynamic_ncols=True,
            bar_format="{percentage:3.0f}% |{bar}| {desc}",
        )

    def show(self, progress: Progress, last: bool) -> None:
        rate = progress.steps / max(progress.seconds, 1e-9)
        left = tqdm.format_interval(max(progress.total_steps - progress.steps, 0) / max(rate, 1e-9))
        mean = "-" if progress.mean_return is None else f"{progress.mean_return:.1f}"
        parts = [f"step {progress.steps:,}/{progress.total_steps:,}", f"{rate:,.0f} steps/s"]
        parts += [f"mean return {mean}", *describe_means(progress.info), f"{left} left"]
        text = "  ".join(parts)
        if not self._bar.disable:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(min(progress.steps, progress.total_steps) - self._bar.n)
        elif last or progress.seconds >= self._next_line:
            self._next_line = progress.seconds + _LINE_SECONDS
            print(text, flush=True)

    def say(self, line: str) -> None:
        self._bar.write(line, sys.stdout)
        sys.stdout.flush()

    def close(self) -> None:
        self._bar.close()
