"""The requests of one session of a multiplexed stream."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import NoReturn

from envserver.greenlets import Wakeup
from envserver.host.refusals import invalid
from envserver.server.relay.requests import parse_request
from envserver.wire import envserver_pb2 as pb

_OVERHEAD_BYTES = 256  # So that empty requests count too.


class Inbox:
    """The stream never waits for a session, so a session that is sent too much is cancelled."""

    def __init__(self, most_bytes: int) -> None:
        self.on_leaving: Callable[[], None] = lambda: None  # It has no step socket to leave.
        self._requests: collections.deque[bytes] = collections.deque()
        self._room = most_bytes
        self._wakeup: Wakeup | None = None
        self._is_finished = self._is_cancelled = False
        self._abort: Callable[[], None] = lambda: None

    def put(self, request: bytes) -> None:
        if len(request) + _OVERHEAD_BYTES > self._room:
            self.cancel()
        elif not self._is_finished:
            self._room -= len(request) + _OVERHEAD_BYTES
            self._requests.append(request)
            self._wake()

    def finish(self) -> None:
        """No request follows those that it has."""
        self._is_finished = True
        self._wake()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._requests.clear()
        self.finish()
        self._abort()

    def call_on_cancel(self, abort: Callable[[], None]) -> bool:
        """False if it is too late for that, as with gRPC's `add_callback`."""
        self._abort = abort
        return not self._is_cancelled

    def _wake(self) -> None:
        if self._wakeup:
            self._wakeup.wake()

    def take(self) -> pb.Request | None:
        while not (self._requests or self._is_finished):
            self._wakeup = Wakeup()
            self._wakeup.sleep()
        if not self._requests:
            return None
        self._room += len(request := self._requests.popleft()) + _OVERHEAD_BYTES
        return parse_request(request)

    def ready(self) -> bool:
        return bool(self._requests or self._is_finished)

    def waker(self) -> NoReturn:
        raise invalid("a multiplexed session can use neither first_ready nor a step socket")
