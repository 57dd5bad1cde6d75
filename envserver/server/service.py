"""The RPCs of protos/envserver/v1/envserver.proto."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import logging
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

import grpc

from envserver.host.refusals import Reason, RefusalError, refusing_when_out_of_resources
from envserver.server.access.admission import Access
from envserver.server.access.revocation import Revocation
from envserver.server.access.shares import Shares
from envserver.server.access.users import named_in_log
from envserver.server.access.users_file import User
from envserver.server.announcing import INSTANCE_ID
from envserver.server.multiplexing.inbox import Inbox
from envserver.server.multiplexing.stream import MultiplexedStream
from envserver.server.relay.command_relay import CommandRelay
from envserver.server.relay.packet_relay import PacketRelay
from envserver.server.relay.requests import OPEN_SECONDS, Requests, RequestSource
from envserver.server.resources import Resources
from envserver.server.session import ServedSession
from envserver.server.watching.watchers import NO_POSITION
from envserver.text.escaping import one_line
from envserver.wire import PRIVATE_VERSION, PROTOCOL_VERSION, SERVICE
from envserver.wire import envserver_pb2 as pb

log = logging.getLogger("envserver")

# docs/protocol.md has told clients to look for these.
_CAPABILITIES = (
    *("lock_step", "env_kwargs", "dotted_names"),
    *("snapshots", "multi_agent", "vector_rewards"),
)


class _Stream(NamedTuple):
    context: grpc.ServicerContext
    owner: User


class Service:
    port: int  # Once it is bound.

    def __init__(self, resources: Resources, access: Access) -> None:
        self._resources = resources
        self._access = access
        self._shares = Shares(resources, access.users)
        self._revocation = Revocation(access.users)
        self._streams: dict[ServedSession, _Stream] = {}
        self._release = importlib.metadata.version("envserver")

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Describe": grpc.unary_unary_rpc_method_handler(
                self.describe, pb.DescribeRequest.FromString, pb.Server.SerializeToString
            ),
            "Session": grpc.stream_stream_rpc_method_handler(self.session),
            "ReleaseSnapshot": grpc.unary_unary_rpc_method_handler(
                self.release_snapshot, pb.Snapshot.FromString, pb.Released.SerializeToString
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
            stream.context.cancel()

    def _caller(self, context: grpc.ServicerContext) -> User:
        return self._access.admit(context, self.port)

    def _sessions_seen_by(self, caller: User) -> dict[ServedSession, User]:
        """Each with its owner. To the caller, no other session exists."""
        streams = self._streams.copy().items()
        return {session: each.owner for session, each in streams if caller.may_see(each.owner)}

    def describe(self, request: pb.DescribeRequest, context: grpc.ServicerContext) -> pb.Server:
        resources = self._shares.of(self._caller(context))
        return pb.Server(
            protocol_version=PROTOCOL_VERSION,
            private_version=PRIVATE_VERSION,
            release=self._release,
            instance_id=INSTANCE_ID,
            environments=resources.environments.values(),
            cpus=resources.cpus,
            sessions=resources.sessions.usage(),
            envs=resources.envs.usage(),
            workers=resources.workers.usage(),
            snapshots=resources.snapshots.quota.usage(),
            capabilities=[*_CAPABILITIES, *["step_socket"] * bool(resources.step_listener)],
            debug=resources.debug,
            max_message_bytes=resources.max_message,
            core=" or ".join(sorted({each.core for each in resources.environments.values()})),
        )

    def release_snapshot(self, request: pb.Snapshot, context: grpc.ServicerContext) -> pb.Released:
        self._shares.of(self._caller(context)).snapshots.release(request.key)
        return pb.Released()

    def session(self, stream: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        owner = self._caller(context)
        with (
            named_in_log(owner),
            self._revocation.covering(context, owner, owner),
            contextlib.closing(Requests(stream)) as requests,
        ):
            try:
                yield from self._serve_stream(requests, _Stream(context, owner))
            except RefusalError as error:
                context.set_code(grpc.StatusCode[error.reason.name])
                context.set_details(_report(_peer(context), error))
            except grpc.RpcError:
                pass  # The client has gone.

    def _serve_stream(self, requests: Requests, stream: _Stream) -> Iterator[bytes]:
        context, resources = stream.context, self._shares.of(stream.owner)
        serve = functools.partial(self._serve_session, stream, peer := _peer(context))

        def serve_multiplexed(opening: pb.Open, inbox: Inbox) -> Iterator[bytes]:
            failures = yield from serve(opening, inbox, inbox.call_on_cancel)
            yield from failures

        with resources.sessions.hold(1), refusing_when_out_of_resources():
            resources.require_headroom()
            if (first := _first(requests, context)).envelopes:
                report = functools.partial(_report, peer)
                multiplexed = MultiplexedStream(resources, requests, serve_multiplexed, report)
                yield from multiplexed.replies(first)
                return
            failures = yield from serve(first.open, requests, context.add_callback)
        yield from failures

    def _serve_session(
        self,
        stream: _Stream,
        peer: str,
        opening: pb.Open,
        requests: RequestSource,
        call_on_cancel: Callable[[Callable[[], None]], bool],
    ) -> Generator[bytes, None, list[bytes]]:
        """It returns a failure to open, which is to be sent once the session's place is free."""
        session = ServedSession(self._shares.of(stream.owner), peer)
        if not call_on_cancel(session.abort):
            return []
        self._streams[session] = stream
        try:
            reply = session.open(opening)
            if not reply.HasField("opened"):
                return [reply.SerializeToString()]
            yield reply.SerializeToString()
            yield from _relay(session, requests, opening)
            return []
        finally:
            # Before the stream ends, so that a client that has closed can open at once.
            session.close()
            del self._streams[session]

    def list_sessions(
        self, request: pb.ListSessionsRequest, context: grpc.ServicerContext
    ) -> pb.LiveSessions:
        answer = pb.LiveSessions()
        for session, owner in self._sessions_seen_by(self._caller(context)).items():
            if listing := session.listing():
                listing.user = owner.name
                answer.sessions.append(listing)
        return answer

    def watch(self, request: pb.WatchRequest, context: grpc.ServicerContext) -> Iterator[pb.View]:
        caller, crowd = self._caller(context), self._resources.watchers
        try:
            with self._shares.of(caller).watchers.hold(1), refusing_when_out_of_resources():
                self._resources.require_headroom()
                session, owner = self._watchable(request, caller)
                position = NO_POSITION if request.returns_only else request.position
                with self._revocation.covering(context, caller, owner):
                    yield from session.watchers.watch(position, context.is_active, crowd)
        except RefusalError as error:
            context.set_code(grpc.StatusCode[error.reason.name])
            context.set_details(str(error))

    def _watchable(self, request: pb.WatchRequest, caller: User) -> tuple[ServedSession, User]:
        for session, owner in self._sessions_seen_by(caller).items():
            if session.id == request.session_id and (listing := session.listing()):
                if request.position >= listing.num_envs:
                    message = f"session {session.id} has only {listing.num_envs} environments"
                    raise RefusalError(Reason.INVALID_ARGUMENT, message)
                return session, owner
        raise RefusalError(Reason.NOT_FOUND, f"no session {request.session_id} is open")


def _peer(context: grpc.ServicerContext) -> str:
    return unquote(context.peer()).partition(":")[2]


def _report(peer: str, refusal: RefusalError) -> str:
    """Log it, and return the words for the client."""
    message = one_line(str(refusal), 1500)  # A status of over 8 KB is lost at random.
    log.warning("refused %s: %s", peer, message)
    return message


def _relay(session: ServedSession, requests: RequestSource, opening: pb.Open) -> Iterator[bytes]:
    relay = (
        PacketRelay(session, requests, session.claim_socket)
        if opening.own_client
        else CommandRelay(session, requests, opening.piece_bytes)
    )
    for reply in relay.replies():
        yield reply.SerializeToString()


def _first(requests: Requests, context: grpc.ServicerContext) -> pb.Request:
    impatience = threading.Timer(OPEN_SECONDS, context.cancel)
    impatience.daemon = True
    impatience.start()
    try:
        request = requests.take()
    finally:
        impatience.cancel()
    if not (request and (request.HasField("open") or request.envelopes)):
        raise RefusalError(Reason.INVALID_ARGUMENT, "a session must begin with `open`")
    return request
