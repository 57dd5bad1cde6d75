"""How a client on the server's host trades a ticket for a link's descriptors.

The door is a Unix socket in Linux's abstract namespace, so no file is left behind. Any local
process can knock, but a ticket's key is a secret of its session's stream, and works once.
"""

from __future__ import annotations

import array
import os
import socket
import sys

from envserver.wire import envserver_pb2 as pb
from envserver.wire.link import LINK_VERSION

KEY_BYTES = 32
_DESCRIPTORS = 3


def door_address(door: str) -> str:
    # The prefix keeps a server from sending its clients to some other program's socket.
    return f"\0envserver-{door}"


def redeem(ticket: pb.Ticket) -> list[int]:
    """The link's descriptors, or an OSError that says why this client cannot have them."""
    if sys.platform != "linux" or not ticket.door:
        raise OSError("shared memory needs Linux at both ends")
    if ticket.link_version != LINK_VERSION:
        raise OSError(
            f"the server's link has version {ticket.link_version} and this client's {LINK_VERSION}"
        )
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as door:
        door.settimeout(10)
        try:
            door.connect(door_address(ticket.door))
        except ConnectionRefusedError:
            raise OSError("the server is on another host, or in another container") from None
        door.send(ticket.key)
        descriptors = array.array("i")
        # Not socket.recv_fds, which would let every child process inherit them.
        room = socket.CMSG_SPACE(_DESCRIPTORS * descriptors.itemsize)
        for _, _, data in door.recvmsg(1, room, socket.MSG_CMSG_CLOEXEC)[1]:
            descriptors.frombytes(data)
    if len(descriptors) != _DESCRIPTORS:
        for descriptor in descriptors:
            os.close(descriptor)
        raise OSError("the server refused the ticket, or this process has too many open files")
    return list(descriptors)
