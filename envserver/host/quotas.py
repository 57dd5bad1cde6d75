"""How much a host takes on, and how much of that is in use."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from envserver.host.refusals import Reason, RefusalError
from envserver.wire import envserver_pb2 as pb


class Quota:
    def __init__(self, things: str, flag: str, limit: int) -> None:
        self.things = things
        self._flag = flag
        self._whose = "the server's limit"
        self._lock = threading.Lock()
        self.limit = limit
        self.used = 0

    @contextlib.contextmanager
    def hold(self, count: int) -> Iterator[None]:
        with self._lock:
            if self.used + count > self.limit:
                raise RefusalError(
                    Reason.RESOURCE_EXHAUSTED,
                    f"{self._whose} on {self.things} is {self.limit} ({self._flag}); "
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
