"""How much a server takes on, and how much of that is in use."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import grpc

from envserver.wire import envserver_pb2 as pb


class StatusError(Exception):
    """Ends a session's stream with a gRPC status."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Quota:
    def __init__(self, things: str, flag: str, limit: int) -> None:
        self._things = things
        self._flag = flag
        self._lock = threading.Lock()
        self.limit = limit
        self.used = 0

    @contextlib.contextmanager
    def hold(self, count: int) -> Iterator[None]:
        with self._lock:
            if self.used + count > self.limit:
                raise StatusError(
                    grpc.StatusCode.RESOURCE_EXHAUSTED,
                    f"the server's limit on {self._things} is {self.limit} ({self._flag}); "
                    f"it has {self.used} and was asked for {count} more",
                )
            self.used += count
        try:
            yield
        finally:
            with self._lock:
                self.used -= count

    def usage(self) -> pb.Usage:
        return pb.Usage(used=self.used, limit=self.limit)


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The processors that this process may run on, or its container's quota if that is less."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # No cgroup, or a quota of "max".
        quota, period = map(int, cgroup.read_text().split())
        cpus = min(cpus, math.ceil(quota / period))
    return cpus
