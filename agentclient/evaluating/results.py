"""What an evaluation has found."""

from __future__ import annotations

import csv
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentclient.errors import EnvError
from agentclient.infos import InfoValues
from agentclient.recording import Recording
from envserver.text.escaping import one_line

_Z = 1.959964  # 95% of a normal distribution lie within so many standard deviations.
_STUDENT = (12.706, 4.303, 3.182, 2.776)  # The same for one to four degrees of freedom.


class Episode(NamedTuple):
    seed: int
    total_reward: float
    length: int
    infos: InfoValues


class FailedEpisode(NamedTuple):
    """One in which the environment raised an exception, crashed or hung."""

    seed: int
    error: EnvError

    @property
    def recording(self) -> Recording | None:
        return self.error.recording


class Estimate(NamedTuple):
    """A mean, and its 95% confidence interval."""

    mean: float
    low: float
    high: float


def estimate(values: NDArray[Any], may_be_a_rate: bool = False) -> Estimate:
    """By Student's t, or by Wilson's score for a rate, which holds even when all values agree."""
    if not (count := len(values := values[~np.isnan(values)])):
        return Estimate(math.nan, math.nan, math.nan)
    middle = mean = float(values.mean())
    if may_be_a_rate and np.isin(values, (0, 1)).all():
        weight = _Z**2 / count
        middle = (mean + weight / 2) / (1 + weight)
        half = math.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    else:
        half = _student(count - 1) * values.std(ddof=1) / count**0.5 if count > 1 else math.inf
    return Estimate(mean, float(middle - half), float(middle + half))


def _student(degrees: int) -> float:
    """Past the table, three terms of its Cornish-Fisher expansion are right to 0.1%."""
    if degrees <= len(_STUDENT):
        return _STUDENT[degrees - 1]
    terms = (_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96, 2.5558
    return _Z + sum(term / degrees ** (at + 1) for at, term in enumerate(terms))


class Evaluation:
    """What `evaluate` returns.

    Attributes:
        seeds, returns, lengths: Arrays of the episodes that were finished, in the order given.
        infos: For each key that was chosen, an array with its value at each episode's end, or NaN.
        failures: The episodes whose environment failed, with `seed`, `error` and `recording`.
        videos: The file of each seed that was filmed.
        interrupted: Whether Ctrl-C came before all seeds had been played.
    """

    def __init__(
        self, episodes: Sequence[Episode], failures: list[FailedEpisode], keys: Sequence[str]
    ) -> None:
        self.seeds = np.array([each.seed for each in episodes], np.int64)
        self.returns = np.array([each.total_reward for each in episodes], np.float64)
        self.lengths = np.array([each.length for each in episodes], np.int64)
        self.infos = {
            key: np.array([each.infos[at] for each in episodes], np.float64)
            for at, key in enumerate(keys)
        }
        self.failures = failures
        self.videos: dict[int, Path] = {}
        self.interrupted = False

    @property
    def means(self) -> dict[str, Estimate]:
        """Of "return", "length" and each info. Each has `mean`, `low` and `high`."""
        infos = {key: estimate(each, may_be_a_rate=True) for key, each in self.infos.items()}
        return infos | {"return": estimate(self.returns), "length": estimate(1.0 * self.lengths)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a CSV table, with a row for each episode that was finished or has failed."""
        columns = [each.tolist() for each in (self.seeds, self.returns, self.lengths)]
        columns += [["" if math.isnan(v) else v for v in e.tolist()] for e in self.infos.values()]
        with Path(path).open("w", newline="", encoding="utf-8") as file:
            table = csv.writer(file)
            table.writerow(["seed", "return", "length", *map(_as_text, self.infos), "failure"])
            table.writerows([*row, ""] for row in zip(*columns, strict=True))
            for seed, error in self.failures:
                table.writerow([seed, *[""] * (len(columns) - 1), _as_text(error.cause)])

    def __repr__(self) -> str:
        counts = [f"{len(self.seeds)} episodes"] + ["interrupted"] * self.interrupted
        counts += [f"{len(self.failures)} failed"] * bool(self.failures)
        means = (
            f"{k} {m:.4g} ({low:.4g} to {high:.4g})" for k, (m, low, high) in self.means.items()
        )
        return f"{', '.join(counts)}: {', '.join(means)}"


def _as_text(text: str) -> str:
    """A spreadsheet would take some for formulas."""
    text = one_line(text)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
