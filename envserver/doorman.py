"""Hands a link to the client on this host that shows its ticket."""

from __future__ import annotations

import contextlib
import secrets
import socket
import sys
import threading

from envserver.wire import envserver_pb2 as pb
from envserver.wire.door import KEY_BYTES, door_address
from envserver.wire.link import LINK_VERSION, Link


class Doorman:
    def __init__(self) -> None:
        self._door = secrets.token_hex(16)
        self._links: dict[bytes, Link] = {}
        self._lock = threading.Lock()
        if sys.platform == "linux":
            listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            listener.bind(door_address(self._door))
            listener.listen(1024)
            threading.Thread(target=self._listen, args=(listener,), daemon=True).start()

    def issue(self, link: Link) -> pb.Ticket | None:
        if sys.platform != "linux":
            return None
        key = secrets.token_bytes(KEY_BYTES)
        with self._lock:
            self._links[key] = link
        return pb.Ticket(link_version=LINK_VERSION, door=self._door, key=key)

    def revoke(self, ticket: pb.Ticket) -> None:
        """Call this before closing the link, whose descriptors may soon be another session's."""
        with self._lock:
            self._links.pop(ticket.key, None)

    def _listen(self, listener: socket.socket) -> None:
        while True:
            try:
                visitor, _ = listener.accept()
                # A thread each, so that a silent visitor delays nobody.
                threading.Thread(target=self._admit, args=(visitor,), daemon=True).start()
            except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                threading.Event().wait(0.1)

    def _admit(self, visitor: socket.socket) -> None:
        with visitor, contextlib.suppress(OSError):
            visitor.settimeout(5)
            key = visitor.recv(KEY_BYTES + 1)
            with self._lock:
                if link := self._links.pop(key, None):
                    socket.send_fds(visitor, [b"!"], link.descriptors())
