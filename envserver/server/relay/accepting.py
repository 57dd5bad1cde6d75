"""Accepts connections from strangers, of which only so many may wait, and only for so long."""

from __future__ import annotations

import contextlib
import socket
import threading
import time
from collections.abc import Callable

_MOST_WAITING = 64
_WAIT_SECONDS = 5.0


class Acceptor:
    """Each connection gets a thread, so that a silent one delays nobody. It is `greet`'s to close.

    When too many wait, the oldest is cut off. A client with a ticket shows it at once.
    """

    def __init__(self, listener: socket.socket, greet: Callable[[socket.socket], None]) -> None:
        self._listener = listener
        self._greet = greet
        self._lock = threading.Lock()
        self._places = threading.Semaphore(_MOST_WAITING)
        self._deadlines: dict[socket.socket, float] = {}  # Oldest first.
        listener.settimeout(0.5)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        while True:
            self._cut_off(room_for=0)
            try:
                connection, _ = self._listener.accept()
            except TimeoutError:
                continue
            except OSError:  # Out of descriptors, for now.
                time.sleep(0.1)
                continue
            self._cut_off(room_for=1)
            self._places.acquire()
            with self._lock:
                self._deadlines[connection] = time.monotonic() + _WAIT_SECONDS
            try:
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
            except RuntimeError:  # Out of threads, for now.
                self._forget(connection)

    def _cut_off(self, room_for: int) -> None:
        with self._lock:
            for connection, deadline in list(self._deadlines.items()):
                if len(self._deadlines) + room_for <= _MOST_WAITING and time.monotonic() < deadline:
                    break
                del self._deadlines[connection]
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def _serve(self, connection: socket.socket) -> None:
        try:
            with contextlib.suppress(OSError):
                self._greet(connection.dup())
        finally:
            self._forget(connection)

    def _forget(self, connection: socket.socket) -> None:
        with self._lock:
            self._deadlines.pop(connection, None)
            connection.close()
        self._places.release()
