"""Counts of what a host's sessions have done, by the name of their offer.

Steps over shared memory never pass through the host, so each worker counts them in the block.
"""

from __future__ import annotations

import collections
import threading

from envserver.host.processes import WorkerProcess
from envserver.link.block import BUSY_NANOSECONDS, RECYCLES, STEPS

Totals = dict[tuple[str, str], float]  # By counter and offer.


class Counters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: Totals = collections.defaultdict(float)
        self._workers: set[WorkerProcess] = set()

    def count(self, counter: str, offer: str) -> None:
        with self._lock:
            self._totals[counter, offer] += 1

    def follow(self, worker: WorkerProcess) -> None:
        with self._lock:
            self._workers.add(worker)

    def retire(self, worker: WorkerProcess) -> None:
        with self._lock:
            if worker in self._workers:
                self._workers.remove(worker)
                _add(self._totals, worker)

    def read(self) -> Totals:
        with self._lock:
            totals = self._totals.copy()
            for worker in self._workers:
                _add(totals, worker)
        return totals


def _add(totals: Totals, worker: WorkerProcess) -> None:
    name, words = worker.plan.offer.name, worker.words
    totals["steps", name] += words[STEPS]
    totals["step_seconds", name] += words[BUSY_NANOSECONDS] / 1e9
    totals["recycles", name] += words[RECYCLES]
