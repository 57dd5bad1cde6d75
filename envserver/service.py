"""The RPCs of protos/envserver/v1/envserver.proto."""

from __future__ import annotations

import importlib.metadata
import logging
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import grpc

from envserver.house import House
from envserver.limits import StatusError
from envserver.relay import Relay
from envserver.session import Session
from envserver.wire import PROTOCOL_VERSION, SERVICE
from envserver.wire import envserver_pb2 as pb
from envserver.wire.text import one_line

log = logging.getLogger("envserver")

# A stream holds a session's place from its start, so it may not stay silent for long.
_OPEN_SECONDS = 10.0


class Service:
    def __init__(self, house: House) -> None:
        self._house = house
        self._streams: dict[Session, grpc.ServicerContext] = {}
        self._release = importlib.metadata.version("envserver")

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Describe": grpc.unary_unary_rpc_method_handler(
                self.describe, pb.DescribeRequest.FromString, pb.Server.SerializeToString
            ),
            "Session": grpc.stream_stream_rpc_method_handler(
                self.session, _parse_request, pb.Reply.SerializeToString
            ),
            "ListSessions": grpc.unary_unary_rpc_method_handler(
                self.list_sessions,
                pb.ListSessionsRequest.FromString,
                pb.LiveSessions.SerializeToString,
            ),
            "Watch": grpc.unary_stream_rpc_method_handler(
                self.watch, pb.WatchRequest.FromString, pb.View.SerializeToString
            ),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    def end_sessions(self) -> None:
        for stream in self._streams.copy().values():
            stream.cancel()

    def describe(self, request: pb.DescribeRequest, context: grpc.ServicerContext) -> pb.Server:
        house = self._house
        return pb.Server(
            protocol_version=PROTOCOL_VERSION,
            release=self._release,
            environments=house.environments.values(),
            cpus=house.cpus,
            sessions=house.sessions.usage(),
            envs=house.envs.usage(),
            workers=house.workers.usage(),
        )

    def session(
        self, requests: Iterator[pb.Request], context: grpc.ServicerContext
    ) -> Iterator[pb.Reply]:
        peer = unquote(context.peer()).partition(":")[2]
        try:
            with self._house.sessions.hold(1):
                session = Session(self._house, peer)
                context.add_callback(session.abort)
                self._streams[session] = context
                try:
                    reply = session.open(_first(requests, context))
                    if reply.HasField("opened"):
                        yield reply
                        yield from Relay(session, requests).replies()
                finally:
                    # Before the stream ends, so that a client that has closed can open at once.
                    session.close()
                    del self._streams[session]
            if reply.HasField("failure"):
                yield reply
        except StatusError as error:
            message = one_line(str(error), 1500)  # A status of over 8 KB is lost at random.
            log.warning("refused %s: %s", peer, message)
            context.set_code(error.code)
            context.set_details(message)
        except grpc.RpcError:
            pass  # The client has gone.

    def list_sessions(
        self, request: pb.ListSessionsRequest, context: grpc.ServicerContext
    ) -> pb.LiveSessions:
        return pb.LiveSessions(sessions=filter(None, map(Session.listing, self._streams.copy())))

    def watch(self, request: pb.WatchRequest, context: grpc.ServicerContext) -> Iterator[pb.View]:
        watchers = self._house.watchers
        try:
            with watchers.hold(1):
                audience = self._watchable(request).audience
                yield from audience.watch(request.position, context.is_active, watchers)
        except StatusError as error:
            context.set_code(error.code)
            context.set_details(str(error))

    def _watchable(self, request: pb.WatchRequest) -> Session:
        for session in self._streams.copy():
            if session.id == request.session_id and (listing := session.listing()):
                if request.position >= listing.num_envs:
                    message = f"session {session.id} has only {listing.num_envs} environments"
                    raise StatusError(grpc.StatusCode.INVALID_ARGUMENT, message)
                return session
        raise StatusError(grpc.StatusCode.NOT_FOUND, f"no session {request.session_id} is open")


def _parse_request(data: bytes) -> pb.Request:
    """Garbage becomes a request of no kind, which is refused like any other that we do not know."""
    try:
        return pb.Request.FromString(data)
    except Exception:
        return pb.Request()


def _first(requests: Iterator[pb.Request], context: grpc.ServicerContext) -> pb.Open:
    impatience = threading.Timer(_OPEN_SECONDS, context.cancel)
    impatience.daemon = True
    impatience.start()
    try:
        request = next(requests, pb.Request())
    finally:
        impatience.cancel()
    if not request.HasField("open"):
        raise StatusError(grpc.StatusCode.INVALID_ARGUMENT, "a session must begin with `open`")
    return request.open
