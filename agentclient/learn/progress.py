"""How a run is going: as a value for callbacks, and as a bar or plain lines for people."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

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
    """

    run_dir: Path
    steps: int
    total_steps: int
    seconds: float
    episodes: int
    mean_return: float | None
    returns: tuple[float, ...]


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
        text = (
            f"step {progress.steps:,}/{progress.total_steps:,}  {rate:,.0f} steps/s  "
            f"mean return {mean}  {left} left"
        )
        if not self._bar.disable:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(min(progress.steps, progress.total_steps) - self._bar.n)
        elif last or progress.seconds >= self._next_line:
            self._next_line = progress.seconds + _LINE_SECONDS
            print(text, flush=True)

    def close(self) -> None:
        self._bar.close()
