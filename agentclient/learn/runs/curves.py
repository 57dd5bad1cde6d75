"""Learning curves: TensorBoard events while a run goes on, and a picture at its end."""

from __future__ import annotations

import functools
import io
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentclient.learn.collecting.episodes import WINDOW, Episode
from agentclient.learn.runs.storage import write_atomically

_LARGEST = 1e38  # Larger values, such as a sentinel for "none yet", fit no axis and no event.


class EventWriter:
    """It makes its file with the first event."""

    def __init__(self, path: Path, first_step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._summary_writer: Any = SummaryWriter  # Imported now, and not on the training's clock.
        self._path, self._first_step = path, first_step
        self._next_time = 0.0

    @functools.cached_property
    def _writer(self) -> Any:
        # A resumed run hides the events that came after its checkpoint.
        purge_step = self._first_step + 1 if self._first_step else None
        return self._summary_writer(str(self._path), purge_step=purge_step)

    def is_due(self) -> bool:
        """Updates can come a hundred times a second, and writing them all would slow them."""
        if is_due := time.monotonic() >= self._next_time:
            self._next_time = time.monotonic() + 0.25
        return is_due

    def add(self, step: int, group: str, scalars: Mapping[str, float | None]) -> None:
        for name, value in scalars.items():
            if value is not None and abs(value) < _LARGEST:
                self._writer.add_scalar(f"{group}/{name}", value, step)

    def close(self) -> None:
        if "_writer" in vars(self):
            self._writer.close()


def running_mean(returns: list[float]) -> NDArray[np.float64]:
    """After each episode, the mean of the last WINDOW, or of as many as there have been."""
    sums = np.cumsum([0.0, *returns])
    ends = np.arange(1, len(sums))
    starts = np.maximum(ends - WINDOW, 0)
    means: NDArray[np.float64] = (sums[ends] - sums[starts]) / (ends - starts)
    return means


def series(episodes: list[Episode], column: int | None) -> tuple[list[int], list[float]]:
    """The steps and the returns, or those of one of the infos where an episode has it."""
    values = [each.total_reward if column is None else each.info[column] for each in episodes]
    drawn = [at for at, value in enumerate(values) if value is not None and abs(value) < _LARGEST]
    return [episodes[at].step for at in drawn], [values[at] or 0.0 for at in drawn]


def make_panels(info_keys: Sequence[str]) -> tuple[Any, list[Any]]:
    """A figure with axes for the return, and below them for each info."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4 + 2 * len(info_keys)), layout="constrained")
    heights = [2] + [1] * len(info_keys)
    panels = [
        *figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights).flat
    ]
    for axes, name in zip(panels, ["return", *info_keys], strict=True):
        axes.set_ylabel(name, parse_math=False)
    panels[-1].set_xlabel("steps")
    return figure, panels


def save_figure(figure: Any, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=120)
    write_atomically(path, picture.getvalue())


def draw_curve(path: Path, title: str, episodes: list[Episode], info_keys: Sequence[str]) -> None:
    figure, panels = make_panels(info_keys)
    for axes, column in zip(panels, [None, *range(len(info_keys))], strict=True):
        steps, values = series(episodes, column)
        axes.plot(steps, values, ".", markersize=2, alpha=0.3, label="episode")
        axes.plot(steps, running_mean(values), label=f"mean of the last {WINDOW}")
    panels[0].set_title(title, parse_math=False)
    panels[0].legend(loc="upper left")
    save_figure(figure, path)
