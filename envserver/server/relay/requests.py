"""A session's requests, from its gRPC stream."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Protocol

import grpc

from envserver.link.waiting import Waker
from envserver.wire import envserver_pb2 as pb

# A stream holds a session's place from its start, so it may not stay without one for long.
OPEN_SECONDS = 10.0


class RequestSource(Protocol):
    """What a relay reads from. `Requests` describes its members."""

    on_leaving: Callable[[], None]

    def take(self) -> pb.Request | None: ...

    def waker(self) -> Waker: ...

    def ready(self) -> bool: ...


class Requests:
    """Reading in a second thread costs each step a hand-over, so that starts only on demand."""

    def __init__(self, stream: Iterator[bytes]) -> None:
        self._requests = map(parse_request, stream)
        self._arrived: queue.SimpleQueue[pb.Request | None] = queue.SimpleQueue()
        self._wanted = threading.Semaphore()
        self._waker: Waker | None = None
        self._closed = False
        # That thread calls it when the client leaves its step socket, or the session.
        self.on_leaving: Callable[[], None] = lambda: None

    def take(self) -> pb.Request | None:
        """Wait for the next, or for the end."""
        if self._waker is None:
            return next(self._requests, None)
        self._wanted.release()
        return self._arrived.get()

    def waker(self) -> Waker:
        """It becomes readable when `ready` comes true."""
        if self._waker is None:
            self._waker = Waker()
            threading.Thread(target=self._read, args=(self._waker,), daemon=True).start()
        return self._waker

    def ready(self) -> bool:
        return not self._arrived.empty()

    def _read(self, waker: Waker) -> None:
        """Never more than one ahead."""
        with contextlib.suppress(grpc.RpcError):
            for request in self._requests:
                if request.HasField("leave_socket"):
                    self.on_leaving()
                self._arrived.put(request)
                waker.wake()
                self._wanted.acquire()
                if self._closed:
                    break
        self._arrived.put(None)
        waker.wake()
        self.on_leaving()

    def close(self) -> None:
        self._closed = True
        self._wanted.release()
        if self._waker:
            self._waker.close()


def parse_request(data: bytes) -> pb.Request:
    """Garbage becomes a request of no kind, which is refused like any other that we do not know."""
    try:
        return pb.Request.FromString(data)
    except Exception:
        return pb.Request()
