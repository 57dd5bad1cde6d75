"""Messages on a Unix socket, with descriptors attached."""

from __future__ import annotations

import array
import socket

_LENGTH_BYTES = 4
_MOST_DESCRIPTORS = 6


def send_message(peer: socket.socket, data: bytes, descriptors: list[int] | None = None) -> None:
    message = len(data).to_bytes(_LENGTH_BYTES, "little") + data
    if rest := message[socket.send_fds(peer, [message], descriptors or []) :]:
        peer.sendall(rest)


def receive_message(peer: socket.socket) -> tuple[bytes, list[int]] | None:
    """None once the peer has gone."""
    length, descriptors = receive_descriptors(peer, _LENGTH_BYTES)
    if not length:
        return None
    data, size = b"", int.from_bytes(length, "little")
    while len(data) < size:
        if not (more := peer.recv(size - len(data))):
            return None
        data += more
    return data, descriptors


def receive_descriptors(peer: socket.socket, size: int) -> tuple[bytes, list[int]]:
    """Not `socket.recv_fds`, which would let every child process inherit them."""
    descriptors = array.array("i")
    room = socket.CMSG_SPACE(_MOST_DESCRIPTORS * descriptors.itemsize)
    data, attached, *_ = peer.recvmsg(size, room, socket.MSG_CMSG_CLOEXEC)
    for _, _, numbers in attached:
        descriptors.frombytes(numbers)
    return data, list(descriptors)
