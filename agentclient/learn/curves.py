"""Learning curves: TensorBoard events while a run goes on, and a picture at its end."""

from __future__ import annotations

import io
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentclient.learn.collector import Episode
from agentclient.learn.storage import write_atomically

WINDOW = 100  # Episodes in a mean return.


class Board:
    def __init__(self, path: Path, first_step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A resumed run hides the events that came after its checkpoint.
        self._writer: Any = SummaryWriter(
            str(path), purge_step=first_step + 1 if first_step else None
        )
        self._next_time = 0.0

    def add(self, step: int, scalars: Mapping[str, float], last: bool) -> None:
        # Updates can come a hundred times a second, and writing them all would slow them.
        if last or time.monotonic() >= self._next_time:
            self._next_time = time.monotonic() + 0.25
            for name, value in scalars.items():
                self._writer.add_scalar(name, value, step)

    def close(self) -> None:
        self._writer.close()


def running_mean(returns: list[float]) -> NDArray[np.float64]:
    """After each episode, the mean of the last WINDOW, or of as many as there have been."""
    sums = np.cumsum([0.0, *returns])
    ends = np.arange(1, len(sums))
    starts = np.maximum(ends - WINDOW, 0)
    means: NDArray[np.float64] = (sums[ends] - sums[starts]) / (ends - starts)
    return means


def draw_curve(path: Path, title: str, episodes: list[Episode]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    steps, returns = [each.step for each in episodes], [each.total_reward for each in episodes]
    axes.plot(steps, returns, ".", markersize=2, alpha=0.3, label="episode")
    axes.plot(steps, running_mean(returns), label=f"mean of the last {WINDOW}")
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="steps", ylabel="return")
    axes.legend(loc="upper left")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    write_atomically(path, picture.getvalue())
