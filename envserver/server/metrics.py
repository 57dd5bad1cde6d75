"""Counts of what the server has done, for its log and for Prometheus.

Steps over shared memory never pass through the server, so each worker counts in the block.
"""

from __future__ import annotations

import collections
import threading
from collections.abc import Iterator
from typing import Any

from envserver.host.processes import WorkerProcess
from envserver.link.block import BUSY_NANOSECONDS, RECYCLES, STEPS

_COUNTERS = {
    "sessions_opened": "Sessions opened.",
    "steps": "Environment steps.",
    "step_seconds": "Time that workers spent stepping.",
    "restarts": "Workers replaced after a failure.",
    "recycles": "Workers recycled for passing the memory limit.",
}


class Metrics:
    def __init__(self, env_names: list[str]) -> None:
        self._env_names = env_names
        self._lock = threading.Lock()
        self._totals: dict[tuple[str, str], float] = collections.defaultdict(float)
        self._workers: set[WorkerProcess] = set()
        self._users: dict[str, Metrics] = {}

    def of_user(self, name: str) -> Metrics:
        """Counts of their own, which are published with the label `user`."""
        return self._users.setdefault(name, Metrics(self._env_names))

    def count(self, counter: str, env_name: str) -> None:
        with self._lock:
            self._totals[counter, env_name] += 1

    def follow(self, worker: WorkerProcess) -> None:
        with self._lock:
            self._workers.add(worker)

    def retire(self, worker: WorkerProcess) -> None:
        with self._lock:
            if worker in self._workers:
                self._workers.remove(worker)
                _add(self._totals, worker)

    def collect(self) -> Iterator[Any]:
        """The method by which prometheus_client reads a collector."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        totals = self._read()
        rows = [({"env": name}, totals) for name in self._env_names]
        for user, metrics in self._users.copy().items():
            totals = metrics._read()
            used = sorted({name for _, name in totals})
            rows += [({"env": name, "user": user}, totals) for name in used]
        open_now = GaugeMetricFamily("envserver_sessions", "Sessions open.")
        for labels, totals in rows:
            name = labels["env"]
            opened, closed = totals["sessions_opened", name], totals["sessions_closed", name]
            open_now.add_sample(open_now.name, labels, opened - closed)
        yield open_now
        for counter, meaning in _COUNTERS.items():
            family = CounterMetricFamily(f"envserver_{counter}", meaning)
            for labels, totals in rows:
                family.add_sample(f"{family.name}_total", labels, totals[counter, labels["env"]])
            yield family

    def _read(self) -> dict[tuple[str, str], float]:
        with self._lock:
            totals = self._totals.copy()
            for worker in self._workers:
                _add(totals, worker)
        return totals

    def publish(self, host: str, port: int) -> int:
        """Serve the metrics over HTTP, and return the port."""
        import prometheus_client

        registry = prometheus_client.CollectorRegistry()
        registry.register(self)
        server, _ = prometheus_client.start_http_server(port, host, registry)
        return server.server_port


def _add(totals: dict[tuple[str, str], float], worker: WorkerProcess) -> None:
    name, words = worker.plan.offer.name, worker.words
    totals["steps", name] += words[STEPS]
    totals["step_seconds", name] += words[BUSY_NANOSECONDS] / 1e9
    totals["recycles", name] += words[RECYCLES]
