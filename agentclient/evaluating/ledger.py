"""Which seeds wait to be played, and what has come of the others."""

from __future__ import annotations

import collections
import logging
import sys
import threading
from collections.abc import Sequence
from time import monotonic
from typing import Any

import numpy as np

from agentclient.errors import EnvError, unraised
from agentclient.evaluating.results import Episode, Evaluation, FailedEpisode
from agentclient.infos import InfoReader
from agentclient.vector_env import DEFAULT_MAX_RESTARTS
from envserver.text.escaping import one_line

log = logging.getLogger("agentclient")

_BAR_WIDTH, _BAR_SECONDS = 30, 0.1


class Ledger:
    """Any thread may use it."""

    def __init__(
        self, seeds: Sequence[int], reader: InfoReader, shows_bar: bool, may_fail: bool = True
    ) -> None:
        self.waiting = collections.deque(seeds)
        self._seeds, self._reader = seeds, reader
        self._shows_bar, self._may_fail = shows_bar, may_fail
        self._episodes: dict[int, Episode] = {}
        self._failures: dict[int, FailedEpisode] = {}
        self._lock, self._next_bar = threading.Lock(), 0.0
        self._show()

    def take(self) -> int | None:
        with self._lock:
            return self.waiting.popleft() if self.waiting else None

    def finish(self, seed: int, total_reward: float, length: int, info: dict[str, Any]) -> None:
        with self._lock:
            self._episodes[seed] = Episode(seed, total_reward, length, self._reader.read(info))
            self._show()

    def fail(self, seed: int, error: EnvError) -> None:
        """It raises the error if there is no hope of any result."""
        with self._lock:
            self._failures[seed] = FailedEpisode(seed, kept := unraised(error))
            patience = min(len(self._seeds), DEFAULT_MAX_RESTARTS)
            if not self._may_fail or (not self._episodes and len(self._failures) >= patience):
                raise error
            cause = one_line(error.cause)
            log.warning("no return for the seed %d: %s", seed, cause, extra={"error": kept})
            self._show()

    def _show(self) -> None:
        done, total = len(self._episodes) + len(self._failures), len(self._seeds)
        if self._shows_bar and (done == total or monotonic() > self._next_bar):
            self._next_bar = monotonic() + _BAR_SECONDS
            bar = "#" * (_BAR_WIDTH * done // total)
            returns = [each.total_reward for each in self._episodes.values()]
            mean = f", mean return {np.mean(returns):<10.4g}" if returns else ""
            line = f"\r[{bar:.<{_BAR_WIDTH}}] {done}/{total} episodes{mean}"
            print(line, end="", file=sys.stderr, flush=True)

    def close(self) -> Evaluation:
        with self._lock:
            self.waiting.clear()
            if self._shows_bar:
                print(file=sys.stderr)
            self._shows_bar = False
            episodes = [self._episodes[seed] for seed in self._seeds if seed in self._episodes]
            failures = [self._failures[seed] for seed in self._seeds if seed in self._failures]
        return Evaluation(episodes, failures, self._reader.keys)
