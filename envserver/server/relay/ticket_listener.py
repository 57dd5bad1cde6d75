"""Hands a link to the client on this host that shows its ticket."""

from __future__ import annotations

import secrets
import socket
import threading

from envserver.link.ends import Link
from envserver.link.tickets import KEY_BYTES, listener_address
from envserver.server.relay.accepting import Acceptor
from envserver.wire import envserver_pb2 as pb


class TicketListener:
    def __init__(self) -> None:
        self._name = secrets.token_hex(16)
        self._links: dict[bytes, Link] = {}
        self._lock = threading.Lock()
        self._address = listener_address(self._name)
        if self._address:
            listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            listener.bind(self._address)
            listener.listen(1024)
            Acceptor(listener, self._redeem)

    def issue(self, link: Link) -> pb.Ticket | None:
        if not self._address:
            return None
        key = secrets.token_bytes(KEY_BYTES)
        with self._lock:
            self._links[key] = link
        return pb.Ticket(listener=self._name, key=key)

    def revoke(self, ticket: pb.Ticket) -> None:
        """Call this before closing the link, whose descriptors may soon be another session's."""
        with self._lock:
            self._links.pop(ticket.key, None)

    def _redeem(self, client: socket.socket) -> None:
        with client:
            key = client.recv(KEY_BYTES + 1)
            with self._lock:
                if link := self._links.pop(key, None):
                    socket.send_fds(client, [b"!"], link.descriptors)
