"""A step socket's usual message: a small frame and its few other fields, in one write and one read.

A process wakes with cold caches, so this is the shortest way through Python, and
envserver/core/small_frames.h is its compiled twin. A broken connection counts as no bytes here. The
step socket then meets it again, and knows what to do.
"""

from __future__ import annotations

import functools
import select
import socket
import ssl
import struct
from collections.abc import Callable
from typing import Any

from envserver.core import compiled
from envserver.link.spinner import Spinner

HEADER = struct.Struct("<II")  # step_socket.py describes it.


class SmallFrames:
    def __init__(
        self,
        descriptor: int,
        write: Callable[[bytes], int],
        read: Callable[[], Any],
        buffer: memoryview,
    ) -> None:
        """`read` fills `buffer`, and returns the count."""
        self._write, self._read, self._buffer = write, read, buffer
        self._readable = select.poll()
        self._readable.register(descriptor, select.POLLIN)
        self._spinner, self._has_input = Spinner(), functools.partial(self._readable.poll, 0)

    def send(self, frame: memoryview, rest: bytes) -> bytes:
        """Returns what is yet to be sent."""
        data = HEADER.pack(len(frame) + 1, len(rest)) + frame + rest
        try:
            return data[self._write(data) :]
        except OSError:
            return data

    def spin(self) -> None:
        """Until something has come, or it is time to sleep."""
        self._spinner.spin(self._has_input, False)

    def receive(self, frame: memoryview | None, milliseconds: float | None) -> bytes | int | None:
        """If just one such message has come, fill `frame` and return the rest of the message.

        For anything else, return the count of bytes in the buffer, or None if nothing has come.
        It may return early, as when a signal comes.
        """
        if not self._readable.poll(milliseconds):
            return None
        try:
            count: int = self._read()
        except (OSError, ValueError):  # The second, from a closed SSLSocket.
            return 0
        if frame is None:
            return count
        buffer, rest = self._buffer, HEADER.size + len(frame)
        if HEADER.unpack_from(buffer) != (len(frame) + 1, count - rest):
            return count
        frame[:] = buffer[HEADER.size : rest]
        return buffer[rest:count].tobytes()


def quickest_small_frames(connection: socket.socket, buffer: memoryview) -> SmallFrames:
    kind: type[SmallFrames] = compiled.SmallFrames if compiled else SmallFrames
    read: Callable[[], Any] = functools.partial(connection.recv_into, buffer)
    if isinstance(connection, ssl.SSLSocket):  # Its `recv_into` is a long way round to `read`.
        read = functools.partial(connection.read, len(buffer), buffer)
    return kind(connection.fileno(), connection.send, read, buffer)
