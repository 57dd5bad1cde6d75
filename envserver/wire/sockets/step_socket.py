"""A step socket: a session's packets on one TCP connection, with or without TLS."""

from __future__ import annotations

import collections
import contextlib
import select
import socket
import ssl

from envserver.signals import raise_if_from_signal
from envserver.wire import WireError
from envserver.wire.sockets.packets import Packet, Packets

SECRET_BYTES = 32  # Of each of a StepTicket's three.

_BUFFER_BYTES = 65536  # Up to this size, a copy costs less than another system call.
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class StepSocket:
    """Either end. A broken connection raises nothing: it sets `broken`.

    It remembers its last packets, which the session then sends again over gRPC. No more can have
    been lost than there are workers, and their rows have not changed, as nobody has answered.
    """

    def __init__(self, connection: socket.socket, packets: Packets, workers: int) -> None:
        connection.setblocking(False)
        self.broken = ""  # Why.
        self.fileno = connection.fileno
        self._socket, self._packets, self._workers = connection, packets, workers
        self._tls = connection if isinstance(connection, ssl.SSLSocket) else None
        self._buffer = memoryview(bytearray(_BUFFER_BYTES))
        self._sent: collections.deque[Packet] = collections.deque(maxlen=workers)
        self._sent_count = 0

    def send(self, packet: Packet) -> None:
        self._sent.append(packet)
        self._sent_count += 1
        for part in [b"".join(packet)] if sum(map(len, packet)) < _BUFFER_BYTES else packet:
            while part and not self.broken:
                try:
                    part = memoryview(part)[self._socket.send(part) :]
                except _NOT_NOW:
                    self._wait_for_room()
                except OSError as error:
                    self._break(error)

    def _wait_for_room(self) -> None:
        """The other end may be sending too, and wait for us to read."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN | select.POLLOUT)
        if poller.poll()[0][1] & select.POLLIN:
            self.drain()
        if len(self._packets.bodies) > self._workers:
            raise WireError("more packets have come than there are workers")

    def drain(self) -> None:
        """Read what has arrived, without waiting."""
        packets = self._packets
        try:
            while True:
                space = packets.space if len(packets.space) >= _BUFFER_BYTES else self._buffer
                if not (count := self._socket.recv_into(space)):
                    self.broken = "it was closed"
                    return
                if space is not self._buffer:
                    packets.advance(count)
                    continue
                packets.feed(space[:count])
                if packets.bodies and not (self._tls and self._tls.pending()):
                    return
        except _NOT_NOW:
            pass
        except OSError as error:
            self._break(error)

    def _break(self, error: OSError) -> None:
        raise_if_from_signal(error)
        self.broken = error.strerror or str(error)

    def lost(self, arrived: int) -> list[Packet]:
        """The packets that the other end lacks, given how many it has."""
        if not 0 <= (count := self._sent_count - arrived) <= len(self._sent):
            raise WireError(f"{arrived} of {self._sent_count} packets cannot have arrived")
        return list(self._sent)[len(self._sent) - count :]

    def interrupt(self) -> None:
        """Break the connection. Any thread may, to wake the one that uses it."""
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self.broken = self.broken or "it was closed"
        self._socket.close()
        self._packets.start_afresh()


def receive_secret(connection: socket.socket) -> bytes:
    """Shorter than SECRET_BYTES if the connection ends first."""
    secret = b""
    while len(secret) < SECRET_BYTES and (more := connection.recv(SECRET_BYTES - len(secret))):
        secret += more
    return secret
