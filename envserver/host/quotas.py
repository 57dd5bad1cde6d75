"""How much a server takes on, in all and for each user, and how much of that is in use."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator

import grpc

from envserver.server.access.users import Users
from envserver.server.status import StatusError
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
                raise StatusError(
                    grpc.StatusCode.RESOURCE_EXHAUSTED,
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


class UserQuota(Quota):
    """One user's part of a quota of the server's. Whatever it holds counts in both."""

    def __init__(self, whole: Quota, users: Users, name: str, key: str) -> None:
        super().__init__(whole.things, f"{key} in the users file", limit=0)
        self._whose = f"{name}'s quota"
        self._whole = whole
        self._users, self._name, self._key = users, name, key

    def _read_limit(self) -> None:
        """At each use, so that a change reaches open sessions. What they hold stays held."""
        if user := self._users.named(self._name):
            self.limit = user.quotas.get(self._key, sys.maxsize)

    @contextlib.contextmanager
    def hold(self, count: int) -> Iterator[None]:
        self._read_limit()
        with super().hold(count), self._whole.hold(count):
            yield

    def usage(self) -> pb.Usage:
        """Of whichever leaves less room, so that a client places no more than it will be given."""
        self._read_limit()
        if self._whole.limit - self._whole.used <= self.limit - self.used:
            return self._whole.usage()
        return pb.Usage(used=min(self.used, self.limit), limit=self.limit)
