"""How a client on the server's host trades a ticket for a link's descriptors.

The server listens on a Unix socket in Linux's abstract namespace, so no file is left behind.
Any local process can connect, but a ticket's key is a secret of its session, and works once.
"""

from __future__ import annotations

import os
import socket

from envserver.link.descriptors import receive_descriptors
from envserver.link.kernel import kernel
from envserver.wire import envserver_pb2 as pb

KEY_BYTES = 32
_DESCRIPTORS = 3


def listener_address(name: str) -> str | None:
    # The prefix keeps a server from sending its clients to some other program's socket.
    return kernel.local_address(f"envserver-{name}")


def redeem(ticket: pb.Ticket) -> list[int]:
    """The link's descriptors, or an OSError that says why this client cannot have them."""
    if not (address := ticket.listener and listener_address(ticket.listener)):
        raise OSError("shared memory needs Linux at both ends")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.settimeout(10)
        try:
            server.connect(address)
        except ConnectionRefusedError:
            raise OSError("the server is on another host, or in another container") from None
        server.send(ticket.key)
        _, descriptors = receive_descriptors(server, 1)
    if len(descriptors) != _DESCRIPTORS:
        for descriptor in descriptors:
            os.close(descriptor)
        raise OSError("the server refused the ticket, or this process has too many open files")
    return descriptors
