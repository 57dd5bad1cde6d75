"""The step port: gives a session the connection that shows its StepTicket."""

from __future__ import annotations

import contextlib
import hmac
import secrets
import socket
import ssl
import threading

from envserver.server.relay.accepting import Acceptor
from envserver.wire import envserver_pb2 as pb
from envserver.wire.sockets.step_socket import SECRET_BYTES, receive_secret


class StepListener:
    def __init__(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self.port: int = listener.getsockname()[1]
        self._tls = tls
        self._lock = threading.Lock()
        self._unused: dict[bytes, pb.StepTicket] = {}  # By name.
        self._admitted: dict[bytes, socket.socket | None] = {}  # For every ticket not yet claimed.
        Acceptor(listener, self._greet)

    def issue(self) -> pb.StepTicket:
        name, proof, key = (secrets.token_bytes(SECRET_BYTES) for _ in range(3))
        ticket = pb.StepTicket(port=self.port, name=name, proof=proof, key=key)
        with self._lock:
            self._unused[name], self._admitted[name] = ticket, None
        return ticket

    def claim(self, ticket: pb.StepTicket) -> socket.socket | None:
        """The connection that has shown this ticket, which is void from now on."""
        with self._lock:
            self._unused.pop(ticket.name, None)
            return self._admitted.pop(ticket.name, None)

    def _greet(self, connection: socket.socket) -> None:
        with contextlib.ExitStack() as on_refusal:
            on_refusal.enter_context(connection)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
                on_refusal.enter_context(connection)
            name = receive_secret(connection)
            with self._lock:
                if (ticket := self._unused.pop(name, None)) is None:
                    return
            connection.sendall(ticket.proof)
            if not hmac.compare_digest(receive_secret(connection), ticket.key):
                return
            with self._lock:  # So that the session finds it as soon as its client hears.
                if name in self._admitted:
                    connection.sendall(b"!")
                    self._admitted[name] = connection
                    on_refusal.pop_all()
