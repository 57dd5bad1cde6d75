"""A step socket's usual message: a small frame and nothing else, in one write and one read.

A process wakes with cold caches, so this is the shortest way through Python, and
envserver/core/lone_frames.h is its compiled twin. A broken connection counts as no bytes here. The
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

HEADER = struct.Struct("<II")  # step_socket.py describes it.
LONE_FRAME = -1


class LoneFrames:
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

    def send(self, frame: memoryview) -> bytes:
        """Returns what is yet to be sent."""
        data = HEADER.pack(len(frame) + 1, 0) + frame
        try:
            return data[self._write(data) :]
        except OSError:
            return data

    def receive(self, frame: memoryview | None, milliseconds: float | None) -> int | None:
        """LONE_FRAME if one has come, into `frame`. Or else the count of bytes in the buffer.

        None if nothing has come. It may return early, as when a signal comes.
        """
        if not self._readable.poll(milliseconds):
            return None
        try:
            count: int = self._read()
        except (OSError, ValueError):  # The second, from a closed SSLSocket.
            return 0
        size, buffer = count - HEADER.size, self._buffer
        if frame is None or size != len(frame) or HEADER.unpack_from(buffer) != (size + 1, 0):
            return count
        frame[:] = buffer[HEADER.size : count]
        return LONE_FRAME


def quickest_lone_frames(connection: socket.socket, buffer: memoryview) -> LoneFrames:
    kind: type[LoneFrames] = compiled.LoneFrames if compiled else LoneFrames
    read: Callable[[], Any] = functools.partial(connection.recv_into, buffer)
    if isinstance(connection, ssl.SSLSocket):  # Its `recv_into` is a long way round to `read`.
        read = functools.partial(connection.read, len(buffer), buffer)
    return kind(connection.fileno(), connection.send, read, buffer)
