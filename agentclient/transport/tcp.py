"""How a client trades a StepTicket for a connection to the server's step port."""

from __future__ import annotations

import contextlib
import hmac
import socket
import ssl

from envserver.link.kernel import kernel
from envserver.signals import is_from_signal, raise_if_from_signal
from envserver.wire import envserver_pb2 as pb
from envserver.wire.sockets.step_socket import receive_secret

# A socket that is silent for so long is given up, and the session goes on over gRPC if it can.
_SILENT_SECONDS = 10


def redeem_step_ticket(
    ticket: pb.StepTicket, host: str, tls: ssl.SSLContext | None, patience: float
) -> socket.socket:
    """An OSError says why there is no connection. No one wait is longer than `patience` seconds."""
    if not 0 < ticket.port < 65536:
        raise OSError("it has no step port")
    try:
        with contextlib.ExitStack() as on_failure:
            connection = on_failure.enter_context(_connect(host, ticket.port, patience))
            if tls:
                connection = tls.wrap_socket(connection, server_hostname=host)
                on_failure.enter_context(connection)
            # Through a tunnel the same port number may be a stranger's, who must not get the key.
            connection.sendall(ticket.name)
            if not hmac.compare_digest(receive_secret(connection), ticket.proof):
                raise OSError("what answers there is not this session's server")
            connection.sendall(ticket.key)
            if connection.recv(1) != b"!":
                raise OSError("the ticket was refused")
            on_failure.pop_all()
            return connection
    except OSError as error:
        raise_if_from_signal(error)
        why = error.strerror or error
        raise OSError(f"its step port {ticket.port} cannot be used ({why})") from None


def _connect(host: str, port: int, patience: float) -> socket.socket:
    addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    for *_, address in addresses:
        try:
            connection = socket.create_connection(
                (str(address[0]), port), patience / len(addresses)
            )
            break
        except OSError as error:
            if address is addresses[-1][4] or is_from_signal(error):
                raise
    connection.settimeout(patience)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    kernel.limit_silence(connection, _SILENT_SECONDS)
    return connection
