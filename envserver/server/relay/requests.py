"""Where a session's requests come from: its gRPC stream, or its step socket."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Protocol

import grpc

from envserver.link.waiting import Waitable, Waker
from envserver.wire.messages import Incoming, unwrap
from envserver.wire.step_socket import StepSocket


class Requests(Protocol):
    @property
    def socket(self) -> StepSocket | None:
        """None for gRPC."""

    def take(self, actions: memoryview) -> Incoming | None:
        """Wait for the next, or for the end. A lock step's frame goes into `actions`."""

    def waitable(self) -> Waitable:
        """It is ready when `take` would not wait."""


class GrpcRequests:
    """Reading in a second thread costs each step a hand-over, so that starts only on demand."""

    socket = None

    def __init__(self, stream: Iterator[bytes]) -> None:
        self._stream = stream
        self._reader: _Reader | None = None
        self.on_arrival: Callable[[], None] = lambda: None  # Called in that second thread.

    def take(self, actions: memoryview | None) -> Incoming | None:
        data = self._reader.take() if self._reader else next(self._stream, None)
        return None if data is None else unwrap(data, actions)

    def waitable(self) -> Waitable:
        self._reader = self._reader or _Reader(self._stream, lambda: self.on_arrival())
        return self._reader

    def close(self) -> None:
        if self._reader:
            self._reader.close()


class _Reader(Waker):
    """Reads requests in a thread of its own, never more than one ahead."""

    def __init__(self, stream: Iterator[bytes], on_arrival: Callable[[], None]) -> None:
        super().__init__()
        self._arrived: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._on_arrival = on_arrival
        self._wanted = threading.Semaphore()
        self._closed = False
        threading.Thread(target=self._read, args=(stream,), daemon=True).start()

    def _read(self, stream: Iterator[bytes]) -> None:
        with contextlib.suppress(grpc.RpcError):
            for request in stream:
                self._hand_over(request)
                self._wanted.acquire()
                if self._closed:
                    break
        self._hand_over(None)

    def _hand_over(self, request: bytes | None) -> None:
        self._arrived.put(request)
        self.wake()
        self._on_arrival()

    def ready(self) -> bool:
        return not self._arrived.empty()

    def take(self) -> bytes | None:
        self._wanted.release()
        return self._arrived.get()

    def close(self) -> None:
        self._closed = True
        self._wanted.release()
        super().close()


class SocketRequests:
    def __init__(self, socket: StepSocket) -> None:
        self.socket = socket
        self.fileno, self.drain = socket.fileno, socket.drain

    def take(self, actions: memoryview) -> Incoming | None:
        socket = self.socket
        socket.frame = actions
        while not socket.messages:
            if socket.broken:
                return None
            if (rest := socket.wait(None)) is not None:
                return True, rest
        return socket.messages.popleft()

    def waitable(self) -> Waitable:
        return self

    def ready(self) -> bool:
        return bool(self.socket.messages or self.socket.broken)

    def set_asleep(self, asleep: bool) -> None:
        """A socket wakes its reader by itself."""
