"""What the server has done, for Prometheus."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from envserver.host.counters import Counters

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
        self.counters = Counters()
        self._users: dict[str, Counters] = {}

    def of_user(self, name: str) -> Counters:
        """Counts of their own, which are published with the label `user`."""
        return self._users.setdefault(name, Counters())

    def collect(self) -> Iterator[Any]:
        """The method by which prometheus_client reads a collector."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        totals = self.counters.read()
        rows = [({"env": name}, totals) for name in self._env_names]
        for user, counters in self._users.copy().items():
            totals = counters.read()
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

    def publish(self, host: str, port: int) -> int:
        """Serve the metrics over HTTP, and return the port."""
        import prometheus_client

        registry = prometheus_client.CollectorRegistry()
        registry.register(self)
        server, _ = prometheus_client.start_http_server(port, host, registry)
        return server.server_port
