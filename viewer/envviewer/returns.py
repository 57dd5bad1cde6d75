"""The returns of the episodes that have ended in one game or watch."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable

from envviewer.feeds import MOST_EPISODES, News

_WINDOW = 20

_Point = list[float | None]  # An episode's number and its return.


class Returns:
    def __init__(self) -> None:
        self._count = 0
        self._episodes: collections.deque[_Point] = collections.deque(maxlen=MOST_EPISODES)
        self._last: float | None = None
        self._recent: collections.deque[float] = collections.deque(maxlen=_WINDOW)

    def add(self, totals: Iterable[float], to_mean: bool = True) -> News:
        episodes: list[_Point] = []
        for total in totals:
            self._count, self._last = self._count + 1, total
            episodes.append([self._count, total if math.isfinite(total) else None])
            if to_mean:
                self._recent.append(total)
        self._episodes.extend(episodes)
        return {"episodes": episodes} | self._summary()

    def history(self) -> News:
        """For a page that has seen none of them."""
        return {"episodes": [*self._episodes]} | self._summary()

    def restart_mean(self) -> News:
        self._recent.clear()
        return self._summary()

    def _summary(self) -> News:
        """As text, because JSON has no NaN."""
        recent, parts = self._recent, [f"{self._count:,} ended"]
        if self._last is None:
            return {}
        parts.append(f"last {_rounded(self._last)}")
        if recent:
            parts.append(f"mean of the last {len(recent)}: {_rounded(sum(recent) / len(recent))}")
        return {"summary": " · ".join(parts)}


def _rounded(number: float) -> str:
    return f"{number:,.1f}" if 10 <= abs(number) < 1e12 else f"{number:.3g}"
