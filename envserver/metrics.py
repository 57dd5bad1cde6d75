"""Counts of what the server has done, for its log and for Prometheus.

Steps over shared memory never pass through the server, so each worker counts in its link's block.
"""

from __future__ import annotations

import collections
import threading
from collections.abc import Iterator
from typing import Any

from envserver.process import WorkerProcess
from envserver.wire.link import BUSY_NANOSECONDS, RECYCLES, STEPS

_COUNTERS = {
    "sessions_opened": "Sessions opened.",
    "steps": "Environment steps.",
    "step_seconds": "Time that workers spent stepping.",
    "restarts": "Workers replaced after a failure.",
    "recycles": "Workers renewed for passing the memory limit.",
}


class Metrics:
    def __init__(self, env_names: list[str]) -> None:
        self._env_names = env_names
        self._lock = threading.Lock()
        self._totals: dict[tuple[str, str], float] = collections.defaultdict(float)
        self._workers: set[WorkerProcess] = set()

    def count(self, counter: str, env_name: str) -> None:
        with self._lock:
            self._totals[counter, env_name] += 1

    def follow(self, worker: WorkerProcess) -> None:
        with self._lock:
            self._workers.add(worker)

    def retire(self, worker: WorkerProcess) -> None:
        with self._lock:
            self._workers.discard(worker)
            _add(self._totals, worker)

    def collect(self) -> Iterator[Any]:
        """The method by which prometheus_client reads a collector."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        with self._lock:
            totals = self._totals.copy()
            for worker in self._workers:
                _add(totals, worker)
        open_now = GaugeMetricFamily("envserver_sessions", "Sessions open.", labels=["env"])
        for name in self._env_names:
            opened, closed = totals["sessions_opened", name], totals["sessions_closed", name]
            open_now.add_metric([name], opened - closed)
        yield open_now
        for counter, meaning in _COUNTERS.items():
            family = CounterMetricFamily(f"envserver_{counter}", meaning, labels=["env"])
            for name in self._env_names:
                family.add_metric([name], totals[counter, name])
            yield family

    def publish(self, host: str, port: int) -> int:
        """Serve the metrics over HTTP, and return the port."""
        import prometheus_client

        registry = prometheus_client.CollectorRegistry()
        registry.register(self)
        server, _ = prometheus_client.start_http_server(port, host, registry)
        return server.server_port


def _add(totals: dict[tuple[str, str], float], worker: WorkerProcess) -> None:
    name, words = worker.plan.offer.name, worker.link.words
    totals["steps", name] += words[STEPS]
    totals["step_seconds", name] += words[BUSY_NANOSECONDS] / 1e9
    totals["recycles", name] += words[RECYCLES]
