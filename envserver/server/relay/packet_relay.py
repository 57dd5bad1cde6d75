"""The relay for our own clients, whose packets come over gRPC or over the step socket."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from socket import socket
from typing import Any

from envserver.host.refusals import invalid
from envserver.host.session import Session
from envserver.link.turns import COMMAND, REPLAY, RESET, SEQUENCE, STEP, Answer
from envserver.link.waiting import Sources
from envserver.server.relay.relay import Relay
from envserver.server.relay.requests import RequestSource
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.sockets.packets import Packet, Packets, in_pieces
from envserver.wire.sockets.step_socket import StepSocket

_TURNS = {STEP, RESET, COMMAND, SEQUENCE, REPLAY}
_MESSAGE_TYPES = {bytes, type(None)}


class PacketRelay(Relay):
    def __init__(
        self, session: Session, requests: RequestSource, claim_socket: Callable[[], socket | None]
    ) -> None:
        self._packets = Packets(session.workers[0].plan.worker_sizes, session.host.max_message)
        self._claim_socket = claim_socket
        self._socket: StepSocket | None = None
        super().__init__(session, requests)

    def _map_frames(self) -> None:
        super()._map_frames()
        self._packets.use_frames(self._results, self._actions)

    def replies(self) -> Iterator[pb.Reply]:
        try:
            yield from super().replies()
        except WireError as error:
            raise invalid(str(error)) from None
        finally:
            if self._socket:
                self._socket.close()
            self._packets.close()

    def _until_a_request_comes(self) -> Iterator[pb.Reply]:
        bodies, socket, requests = self._packets.bodies, self._socket, self._requests
        client = socket and Sources((requests.waker(), socket))
        while True:
            if bodies:
                yield from self._take_packet(bodies.popleft())
            elif not (socket and client) or socket.broken or requests.ready():
                break
            elif self._awaited:
                yield from self._wait_for_workers(socket)
            else:
                client.read_any(math.inf)
        yield from super()._until_a_request_comes()

    def _take_packet(self, body: Any) -> Iterable[pb.Reply]:
        is_alone = not self._awaited
        match body:
            case [turn, first_ready, messages] if (
                type(turn) is int
                and turn in _TURNS
                and type(messages) is list
                and len(messages) == len(self._session.workers)
                and _MESSAGE_TYPES.issuperset(map(type, messages))
            ):
                self._post(turn, messages)
            case _:
                raise WireError("a packet is malformed")
        return self._pass_on(*self._collect()) if is_alone and not first_ready else ()

    def _take_request(self, request: pb.Request) -> Iterator[pb.Reply]:
        match request.WhichOneof("kind"):
            case "packets" if not self._socket:
                self._packets.feed(memoryview(request.packets))
            case "use_socket":
                if (connection := self._claim_socket()) is None:
                    raise invalid("no connection has shown this session's step ticket")
                self._socket = StepSocket(connection, self._packets, len(self._session.workers))
                self._requests.on_leaving = self._socket.interrupt
            case "leave_socket" if self._socket:
                socket, self._socket = self._socket, None
                socket.close()
                yield pb.Reply(left_socket=self._packets.count)
                for packet in socket.lost(request.leave_socket):
                    yield from _over_grpc(packet)
            case _:
                yield self._ask_host(request)

    def _pass_on(self, answers: list[Answer], with_rows: list[int]) -> Iterable[pb.Reply]:
        packet = self._packets.write(with_rows, answers)
        if not self._socket:
            return _over_grpc(packet)
        self._socket.send(packet)
        return ()


def _over_grpc(packet: Packet) -> Iterator[pb.Reply]:
    return (pb.Reply(packets=piece) for piece in in_pieces(packet))
