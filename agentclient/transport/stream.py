"""A session's requests and packets. Packets take the step socket, for as long as there is one."""

from __future__ import annotations

import collections
import logging
import math
from collections.abc import Callable
from time import monotonic

from agentclient.transport.request_stream import RequestStream
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.sockets.packets import Packet, Packets, in_pieces
from envserver.wire.sockets.step_socket import StepSocket

# The server enforces a session's timeout on what it relays. This is for its verdict to arrive. It
# counts from when we see that the deadline has passed, because we may have been suspended.
_GRACE_SECONDS = 3.0
_LAST_CHANCE_SECONDS = 1.0  # The end of the grace, in which a silent socket is left for gRPC.

log = logging.getLogger("agentclient")


class Stream:
    def __init__(self, grpc: RequestStream, timeout: float) -> None:
        self.grpc = grpc
        self.packets: Packets | None = None  # For a session that the server relays.
        self.socket: StepSocket | None = None
        self._address, self._timeout = grpc.connection.address, timeout
        self._replies: collections.deque[pb.Reply] = collections.deque()
        self._resent_deadline = 0.0

    def ask(self, request: pb.Request, timeout: float) -> pb.Reply:
        self.grpc.send(request)
        self.wait_for(self._replies.__len__, monotonic() + timeout)
        if not self._replies:
            raise self.grpc.give_up()
        return self._replies.popleft()

    def move_to(self, socket: StepSocket) -> None:
        self.grpc.send(pb.Request(use_socket=True))
        self.socket, self.grpc.on_error = socket, socket.interrupt

    def send(self, packet: Packet) -> None:
        if self.socket:
            self.socket.send(packet)
            self.take_in()
        else:
            for piece in in_pieces(packet):
                self.grpc.send(pb.Request(packets=piece))

    def wait_for(
        self, is_done: Callable[[], object], deadline: float, until: float = math.inf
    ) -> None:
        """Read until `is_done`, or an error, or the time `until`. A missed deadline is an error."""
        grpc, is_overdue, is_over = self.grpc, False, False
        while True:
            self.take_in()
            has_failed = grpc.error and not grpc.replies
            if is_done() or has_failed or is_over:
                return
            if (now := monotonic()) < deadline:
                grpc.wait(self.socket, min(deadline, until))
                is_over = now >= until
            elif self._resent_deadline > deadline:
                is_overdue, deadline = False, self._resent_deadline
            elif not is_overdue:
                is_overdue = True
                deadline = now + _GRACE_SECONDS - _LAST_CHANCE_SECONDS * bool(self.socket)
            elif self.socket:  # Perhaps only the step port is cut off.
                self.socket.broken = "it fell silent"
                self._leave(self.socket, now + _LAST_CHANCE_SECONDS)
            else:
                grpc.give_up()

    def take_in(self) -> None:
        """Handle what has been read."""
        if self.grpc.replies:
            self._sort_replies()
        if self.socket and self.socket.broken:
            self._leave(self.socket, math.inf)

    def _sort_replies(self) -> None:
        while self.grpc.replies:
            reply = pb.Reply.FromString(self.grpc.replies.popleft())
            if not reply.HasField("packets"):
                self._replies.append(reply)
            elif self.packets and not self.socket:
                self.packets.feed(memoryview(reply.packets))
            else:
                raise WireError("packets have come by the wrong way")

    def _leave(self, socket: StepSocket, deadline: float) -> None:
        """Go on over gRPC, if that still works. Each end sends again what the other has missed."""
        assert self.packets is not None
        self.drop_socket()
        self.grpc.send(pb.Request(leave_socket=self.packets.count))

        def has_left() -> bool:
            return bool(self._replies) and self._replies[-1].HasField("left_socket")

        # The server answers once its workers have. If it is lost, gRPC's pings will tell.
        self.wait_for(has_left, math.inf, deadline)
        if not has_left():
            self.grpc.give_up()
            return
        log.warning("using gRPC with %s: its step socket broke (%s)", self._address, socket.broken)
        for packet in socket.lost(self._replies.pop().left_socket):
            self.send(packet)
        self._resent_deadline = monotonic() + self._timeout  # Their workers have not begun yet.

    def drop_socket(self) -> None:
        socket, self.socket, self.grpc.on_error = self.socket, None, lambda: None
        if socket:
            socket.close()

    def finish(self, patience: float) -> None:
        self.drop_socket()
        if self.packets:
            self.packets.close()
        self.packets = None
        self.grpc.finish(patience)
