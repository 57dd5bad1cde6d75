"""Serves an open session over its gRPC stream, and for as long as it lasts over its step socket."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from envserver.host.session import Session
from envserver.server.relay.relay import Relay, parse_request
from envserver.server.relay.requests import GrpcRequests, SocketRequests
from envserver.server.status import invalid
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.messages import Outgoing, serialize_in_pieces
from envserver.wire.step_socket import StepSocket

_LEAST_PIECE_BYTES = 65536


def serve(session: Session, stream: Iterator[bytes], piece_bytes: int) -> Iterator[bytes]:
    """The replies that are to go over gRPC."""
    piece_bytes = piece_bytes and max(piece_bytes, _LEAST_PIECE_BYTES)
    for reply in _replies(session, stream):
        yield from serialize_in_pieces(reply, piece_bytes)


def _replies(session: Session, stream: Iterator[bytes]) -> Iterator[Outgoing]:
    relay = Relay(session)
    with contextlib.closing(GrpcRequests(stream)) as requests:
        while True:
            yield from relay.replies(requests)
            if not relay.take_move():
                return
            try:
                socket = _serve_socket(session, relay, requests)
                # The socket has broken. Either the session is over, or it comes back to gRPC.
                if (taken := requests.take(None)) is None:
                    return
                if not (request := parse_request(taken[1])).HasField("leave_socket"):
                    raise invalid("a session on its step socket can only leave it")
                lost = socket.lost(request.leave_socket)
            except WireError as error:
                raise invalid(f"on the step socket, {error}") from None
            yield None, [pb.Reply(left_socket=socket.count).SerializeToString()]
            yield from lost


def _serve_socket(session: Session, relay: Relay, requests: GrpcRequests) -> StepSocket:
    if (connection := session.claim_socket()) is None:
        raise invalid("no connection has shown this session's step ticket")
    limit = session.resources.max_message
    socket = StepSocket(connection, len(session.workers), limit, session.link.locate)
    # gRPC notices a lost client, so whatever happens there ends the use of the socket.
    requests.on_arrival = socket.interrupt
    try:
        if requests.waitable().ready():
            socket.interrupt()
        for reply in relay.replies(SocketRequests(socket)):
            socket.send(reply)
        if relay.take_move():
            raise invalid("the session is on its step socket already")
    finally:
        requests.on_arrival = lambda: None
        socket.close()
    return socket
