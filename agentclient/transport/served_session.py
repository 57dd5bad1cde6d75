"""A session with one server: opening it, and reaching its workers by the best transport."""

from __future__ import annotations

import contextlib
import errno
import functools
import importlib.metadata
import logging
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, get_args

from agentclient.errors import (
    RefusedError,
    RemoteError,
    SessionClosedError,
)
from agentclient.transport.connection import Connection, Tls
from agentclient.transport.grpc_stream import GrpcStream
from agentclient.transport.links import SessionLink, SharedLink
from agentclient.transport.relayed_link import RelayedLink
from agentclient.transport.request_stream import RequestStream
from agentclient.transport.session import STOP_SECONDS, Session, check_timeout
from agentclient.transport.stream import Stream
from agentclient.transport.tcp import redeem_step_ticket
from envserver.link.ends import Link
from envserver.link.tickets import redeem
from envserver.signals import ignoring, raise_if_from_signal, signal_behind
from envserver.text.addresses import host_of
from envserver.text.escaping import one_line
from envserver.wire import PRIVATE_VERSION
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.objects import CLIENT_PLAIN
from envserver.wire.sockets.step_socket import StepSocket

Transport = Literal["auto", "shm", "tcp", "grpc"]

DEFAULT_TIMEOUT = 120.0

_FALLBACK_SECONDS = 0.8

log = logging.getLogger("agentclient")


@dataclass(frozen=True)
class ConnectOptions:
    """How to reach any server."""

    transport: Transport
    timeout: float | None
    token: str | None = field(repr=False)
    tls: Tls | None

    def __post_init__(self) -> None:
        transport = self.transport
        if transport not in get_args(Transport):
            raise RefusedError(f"transport is 'auto', 'shm', 'tcp' or 'grpc', not {transport!r}")
        check_timeout(self.timeout)
        if _inherited:
            raise SessionClosedError(_FORKED)

    @property
    def seconds(self) -> float:
        return self.timeout or math.inf

    def start_stream(
        self, address: str, on_failure: contextlib.ExitStack
    ) -> tuple[RequestStream, pb.Server]:
        """One for a new session, with what its server says of itself."""
        connection = Connection(address, self.token, self.tls)
        on_failure.callback(connection.close)
        # This also tells a server that is absent from one that is slow.
        server = connection.describe(self.seconds)
        require_same_release(address, server)
        return GrpcStream(connection), server


class ServedSession(Session):
    def __init__(self, address: str, request: pb.Open, options: ConnectOptions) -> None:
        self.options = options
        self._last_transport = ""
        request.timeout_seconds = options.timeout or 0
        with _explaining_failure(), contextlib.ExitStack() as on_failure:
            grpc, server = options.start_stream(address, on_failure)
            self._stream = Stream(grpc, timeout := math.inf if server.debug else options.seconds)
            on_failure.callback(self._stream.finish, 0)
            super().__init__(address, self._stream, timeout, CLIENT_PLAIN)
            self._open(request, self._connect)
            for warning in self.environment.warnings:
                warnings.warn(one_line(warning), stacklevel=1)
            on_failure.pop_all()

    def _connect(self, opened: pb.Opened, sizes: list[int]) -> SessionLink:
        """By the fastest transport that works, among those asked for."""
        transport, limit = self.options.transport, opened.max_message_bytes
        if transport in ("auto", "shm"):
            try:
                link = Link(redeem(opened.workers[0].ticket), len(sizes), limit)
                return SharedLink(link, sizes, self.timeout)
            except OSError as error:
                raise_if_from_signal(error)
                if transport == "shm":
                    raise RefusedError(f"no shared memory with {self.address}: {error}") from None
                log.debug("no shared memory with %s: %s", self.address, error)
        relayed = RelayedLink(self._stream, sizes, self.timeout, limit)
        if transport == "tcp" or (transport == "auto" and opened.HasField("step_ticket")):
            patience = STOP_SECONDS if transport == "tcp" else _FALLBACK_SECONDS
            try:
                host, tls = host_of(self.address), self._stream.grpc.connection.tls_context()
                connection = redeem_step_ticket(opened.step_ticket, host, tls, patience)
                self._stream.move_to(StepSocket(connection, relayed.packets, len(sizes)))
            except OSError as error:
                raise_if_from_signal(error)
                if transport == "tcp":
                    raise RefusedError(f"no tcp with {self.address}: {error}") from None
                _warn_of_fallback(self.address, str(error))
        return relayed

    @property
    def transport(self) -> str:
        if self.ended:
            return self._last_transport
        if self._links and isinstance(self._links[0], SharedLink):
            return "shm"
        return "tcp" if self._stream.socket else "grpc"

    def release_snapshot(self, key: bytes) -> None:
        with ignoring(RemoteError, ValueError):  # The second, from a closed channel.
            if not self.ended:
                self._stream.grpc.release_snapshot(key)

    def _end(self, why: str, patience: float) -> None:
        self._last_transport = self.transport
        super()._end(why, patience)

    def _disown(self) -> None:
        """It never touches gRPC."""
        self._last_transport, self.ended = self.transport, _FORKED
        _inherited.append(self)
        self._stream.drop_socket()
        super()._disown()


def require_same_release(address: str, server: pb.Server) -> None:
    if server.private_version != PRIVATE_VERSION:
        raise RefusedError(
            f"the server at {address} is of another release than this client: it has envserver "
            f"{one_line(server.release, 50)} with step format {server.private_version}, and this "
            f"has {importlib.metadata.version('envserver')} with {PRIVATE_VERSION}. Install the "
            "same release at both ends"
        )


@functools.cache  # It says so once.
def _warn_of_fallback(address: str, why: str) -> None:
    log.warning("using gRPC with %s, which is slower than tcp: %s", address, why)


@contextlib.contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if interruption := signal_behind(error):
            raise interruption from None
        if getattr(error, "errno", None) not in (errno.EMFILE, errno.ENFILE):
            raise
        raise RemoteError("this process has too many open files (see ulimit -n)") from None


_FORKED = (
    "this process was forked while a session was open, which gRPC does not survive. Use the "
    "session in the parent, or start the child with multiprocessing's 'spawn' or 'forkserver'"
)
_inherited: list[Session] = []  # Kept for ever, because collecting them would call into gRPC.
