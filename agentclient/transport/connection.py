"""A gRPC channel to one server, with its credentials, and its errors in plain words."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import re
import ssl
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from agentclient.errors import (
    AccessDeniedError,
    NoServerError,
    RefusedError,
    RemoteError,
    ServerUnavailableError,
)
from agentclient.transport.grpc_forks import let_threads_fall_asleep
from agentclient.transport.grpc_threads import GrpcThreads, away_from_signals
from agentclient.transport.tokens import default_token
from envserver.link.kernel import kernel
from envserver.text.addresses import is_loopback
from envserver.text.escaping import one_line
from envserver.text.tokens import check_token
from envserver.wire import SERVICE
from envserver.wire import envserver_pb2 as pb

_Pem = str | os.PathLike[str] | bytes | None

_CONNECT_SECONDS, _CLOSE_SECONDS = 20.0, 3.0
_SPARE_DESCRIPTORS = 12

direct_addresses: set[str] = set()  # Reached without any `http_proxy`, as loopback is.

_OPTIONS = [
    # The limit that counts is the server's, which it states and holds its replies to.
    ("grpc.max_receive_message_length", 2**31 - 1),
    # Or a new channel inherits an old one's wait of up to two minutes before it reconnects.
    ("grpc.use_local_subchannel_pool", 1),
    # A server that is frozen or cut off is given up in about 30 s. It takes both timeouts.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    # Bandwidth probes are pings too, and follow every burst of replies. Suspended while one is out,
    # we would time it out on waking. A wide window from the start does their job.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 64 * 2**20),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.enable_retries", 0),
]

os.register_at_fork(after_in_child=let_threads_fall_asleep)


@dataclass(frozen=True)
class Tls:
    """TLS settings. Each is the path of a PEM file, or its contents as bytes.

    Attributes:
        ca: The authority that signed the server's certificate. None trusts the public ones.
        cert: This client's certificate, for a server that asks for one.
        key: The private key of `cert`.
    """

    ca: _Pem = None
    cert: _Pem = None
    key: _Pem = field(default=None, repr=False)


class Connection:
    def __init__(self, address: str, token: str | None, tls: Tls | None) -> None:
        self.address = address
        self._tls = tls
        self._threads = GrpcThreads()
        _require_spare_descriptors()
        token = token_for(address, token)
        try:
            is_direct = is_loopback(address) or address in direct_addresses
            options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not is_direct))]
            credentials = tls and grpc.ssl_channel_credentials(*_read_pems(tls))
        except ValueError as error:
            raise RefusedError(str(error)) from None
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        if credentials:
            self._channel = grpc.secure_channel(f"dns:///{address}", credentials, options)
        else:
            self._channel = grpc.insecure_channel(f"dns:///{address}", options)

    def describe(self, timeout: float = _CONNECT_SECONDS) -> pb.Server:
        return pb.Server.FromString(self._ask("Describe", timeout))

    def list_sessions(self, timeout: float = _CONNECT_SECONDS) -> pb.LiveSessions:
        return pb.LiveSessions.FromString(self._ask("ListSessions", timeout))

    def release_snapshot(self, key: bytes) -> None:
        self._ask("ReleaseSnapshot", _CONNECT_SECONDS, pb.Snapshot(key=key).SerializeToString())

    def _ask(self, name: str, timeout: float, request: bytes = b"") -> bytes:
        method: Any = self._channel.unary_unary(f"/{SERVICE}/{name}")
        call = functools.partial(method, request, min(timeout, _CONNECT_SECONDS), self._metadata)
        try:
            return bytes(away_from_signals(call))
        except grpc.RpcError as error:
            raise self.explain(error, connected=False) from None

    def watch(self, request: pb.WatchRequest) -> Iterator[pb.View]:
        """Views until the session ends. Closing the connection breaks it off."""
        method: Any = self._channel.unary_stream(f"/{SERVICE}/Watch", None, pb.View.FromString)
        call = method(request.SerializeToString(), metadata=self._metadata)
        self._threads.note_receiver(call)
        try:
            yield from call
        except grpc.RpcError as error:
            raise self.explain(error, connected=True) from None

    def session(self, requests: Iterator[bytes]) -> Any:
        """Start a session's stream. The call that is returned iterates over the replies' bytes."""
        method: Any = self._channel.stream_stream(f"/{SERVICE}/Session")

        def start() -> Any:
            call = method(self._threads.note_sender(requests), metadata=self._metadata)
            self._threads.note_receiver(call)
            return call

        return away_from_signals(start)

    def tls_context(self) -> ssl.SSLContext | None:
        """For the step socket: it trusts and shows what the channel does."""
        if not self._tls:
            return None
        ca, key, cert = _read_pems(self._tls)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if ca:
            context.load_verify_locations(cadata=ca.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if cert and key:  # `ssl` takes only a path, and this one leaves no key on a disk.
            with os.fdopen(kernel.anonymous_file(), "wb", buffering=0) as file:
                file.write(b"\n".join((key, cert)))
                file.seek(0)
                context.load_cert_chain(f"/dev/fd/{file.fileno()}", password=b"")
        return context

    def close(self) -> None:
        """It gives up if an interrupted call has left one of gRPC's locks held."""

        def close() -> None:
            self._channel.close()
            self._threads.join()

        with contextlib.suppress(queue.Empty):
            away_from_signals(close, _CLOSE_SECONDS)

    def explain(self, error: grpc.RpcError, connected: bool) -> RemoteError:
        code, details = error.code(), one_line(error.details() or "", 2000)
        server = f"the server at {self.address}"
        codes = grpc.StatusCode
        if code == codes.UNAUTHENTICATED:
            return AccessDeniedError(
                f"{server} denied access: {details}. Give its token with token= or --token-file, "
                "or set ENVSERVER_TOKEN and ENVSERVER_ADDRESS to this server's"
            )
        if code in (
            *(codes.INVALID_ARGUMENT, codes.NOT_FOUND),
            *(codes.RESOURCE_EXHAUSTED, codes.FAILED_PRECONDITION),
        ):
            return self.refusal(details)
        if connected:
            return ServerUnavailableError(f"lost {server}: it stopped or was cut off ({details})")
        if code == codes.UNIMPLEMENTED:
            return ServerUnavailableError(f"{server} speaks gRPC, but is not an envserver")
        if code == codes.DEADLINE_EXCEEDED:
            return ServerUnavailableError(f"{server} does not answer")
        return self._explain_no_connection(details)

    def refusal(self, details: str) -> RemoteError:
        return RefusedError(f"the server at {self.address} refused: {one_line(details, 2000)}")

    def _explain_no_connection(self, details: str) -> RemoteError:
        reason = details.rpartition("last error: ")[2].removeprefix("UNKNOWN: ")
        if "refused" in reason.lower():
            port = self.address.rpartition(":")[2]
            return NoServerError(
                f"no server at {self.address} (connection refused). Start one with: "
                f"envserver --env CartPole-v1 --port {port}"
            )
        if self._tls and re.search("certificate|verif|peer name", reason, re.IGNORECASE):
            return AccessDeniedError(
                f"TLS with {self.address} failed: a certificate is untrusted, expired or for "
                f"another host ({reason})"
            )
        hint = ""
        if re.search("closed|reset|handshake|ssl|end of|broken pipe", reason, re.IGNORECASE):
            hint = (
                ". The server may not use TLS, or may want a client certificate that it trusts"
                if self._tls
                else ". If the server uses TLS, give tls= or --tls-ca"
            )
        return ServerUnavailableError(f"cannot connect to {self.address} ({reason}){hint}")


def token_for(address: str, given: str | None) -> str | None:
    try:
        return default_token(address) if given is None else check_token(given, "the token")
    except ValueError as error:
        raise RefusedError(str(error)) from None


def _require_spare_descriptors() -> None:
    """Raises OSError, where gRPC would abort the process."""
    with contextlib.ExitStack() as held:
        for _ in range(_SPARE_DESCRIPTORS):
            held.callback(os.close, os.open(os.devnull, os.O_RDONLY))


def _read_pems(tls: Tls) -> tuple[bytes | None, bytes | None, bytes | None]:
    if (tls.cert is None) != (tls.key is None):
        raise ValueError("a client certificate needs both its cert and its key")
    return (
        _read_pem(tls.ca, "ca", ssl.PEM_HEADER),
        _read_pem(tls.key, "key", "PRIVATE KEY-----"),
        _read_pem(tls.cert, "cert", ssl.PEM_HEADER),
    )


def _read_pem(source: _Pem, role: str, header: str) -> bytes | None:
    if source is None:
        return None
    if isinstance(source, str) and header in source:
        source = source.encode()  # Or the error below would print a private key as a file's name.
    try:
        pem = source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read the TLS {role} {error.filename}: {error.strerror}") from None
    if header.encode() not in pem:
        raise ValueError(f"the TLS {role} is not in PEM form: it has no line with {header}")
    return pem
