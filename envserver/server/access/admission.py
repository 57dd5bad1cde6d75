"""Who may connect: accounts, tokens, TLS, and where the server may listen without them."""

from __future__ import annotations

import hmac
import ipaddress
import os
import socket
import ssl
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote

import grpc

from envserver.link.kernel import kernel
from envserver.server.access.users import UNNAMED, Users
from envserver.server.access.users_file import User

# Kubernetes probes cannot send a token, and the answer reveals nothing.
_OPEN_TO_ALL = "/grpc.health.v1.Health/Check"
_OTHER_ACCOUNT = (
    "the server has no token, so it admits only its own account; start it with --token-file, "
    "--users or --insecure"
)


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    insecure: bool = False
    users: Users | None = None

    @property
    def is_for_own_account(self) -> bool:
        return not (self.token or self.users or self.client_ca or self.insecure)

    def admit(self, context: grpc.ServicerContext, port: int) -> User:
        """Who makes this call to the server's `port`. It ends a call that is not admitted."""
        if self.is_for_own_account:
            host, _, peer_port = unquote(context.peer()).partition(":")[2].rpartition(":")
            owners = kernel.owners(host.strip("[]"), int(peer_port), port)
            if not (owners and owners <= {os.geteuid(), 0}):
                context.abort(grpc.StatusCode.UNAUTHENTICATED, _OTHER_ACCOUNT)
        return self.identify(context.invocation_metadata()) or _deny(context)

    def identify(self, metadata: Iterable[Any]) -> User | None:
        """Who makes a call with this metadata, or None if they are not admitted."""
        if not (self.token or self.users):
            return UNNAMED
        scheme, _, token = str(dict(metadata).get("authorization", "")).partition(" ")
        if scheme != "Bearer":
            return None
        if self.users and (user := self.users.find(token)):
            return user
        is_shared = self.token and hmac.compare_digest(token.encode(), self.token.encode())
        return UNNAMED if is_shared else None

    def check_host(self, host: str) -> str:
        """The literal address to bind. Raises ValueError if that would be unsafe."""
        try:
            # One address, because gRPC binds a name even if only some of its addresses are free.
            found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ValueError(f"cannot resolve --host {host!r}: {error}") from error
        literal = str(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0])
        protected = (self.token or self.users) and self.cert
        if not (protected or self.insecure or ipaddress.ip_address(literal).is_loopback):
            raise ValueError(
                f"--host {host} is reachable from other machines, so it needs a token "
                "(--token-file or --users) and TLS (--tls-cert, --tls-key). To go without, pass "
                "--insecure"
            )
        if self.is_for_own_account and not kernel.CAN_TELL_OWNERS:
            raise ValueError(
                "this system cannot tell whose a connection is, so the server needs a token "
                "(ENVSERVER_TOKEN or --token-file). To admit every account, pass --insecure"
            )
        return literal

    def tls_context(self) -> ssl.SSLContext | None:
        """For the step port. It also checks the files, of which gRPC would say nothing useful."""
        if not (self.cert and self.key):
            if self.cert or self.key or self.client_ca:
                raise ValueError("TLS needs both --tls-cert and --tls-key")
            return None
        files = f"--tls-cert {self.cert} and --tls-key {self.key}"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.num_tickets = 0  # No connection is ever resumed.
        try:
            context.load_cert_chain(self.cert, self.key, password=b"")
            if self.client_ca:
                files = f"--tls-client-ca {self.client_ca}"
                context.load_verify_locations(self.client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except ssl.SSLError as error:
            raise ValueError(
                f"cannot use {files}: expected PEM files, with an unencrypted key that belongs to "
                "the certificate"
            ) from error
        except OSError as error:
            raise ValueError(f"cannot read {files}: {error.strerror}") from error
        return context

    def credentials(self) -> grpc.ServerCredentials | None:
        if not (self.tls_context() and self.cert and self.key):
            return None
        return grpc.ssl_server_credentials(
            [(self.key.read_bytes(), self.cert.read_bytes())],
            self.client_ca.read_bytes() if self.client_ca else None,
            require_client_auth=self.client_ca is not None,
        )

    def interceptors(self) -> list[grpc.ServerInterceptor]:
        return [_TokenCheck(self)] if self.token or self.users else []


class _TokenCheck(grpc.ServerInterceptor):
    """Guards every method, so that a new one cannot be forgotten."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Any],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        if details.method == _OPEN_TO_ALL or self._access.identify(details.invocation_metadata):
            return continuation(details)
        return grpc.stream_stream_rpc_method_handler(lambda _, context: _deny(context))


def _deny(context: grpc.ServicerContext) -> NoReturn:
    shown = any(key == "authorization" for key, _ in context.invocation_metadata())
    why = "the token is wrong" if shown else "the server needs a token"
    context.abort(grpc.StatusCode.UNAUTHENTICATED, why)
