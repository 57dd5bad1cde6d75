"""Where the hub listens. Only its proxy may do so beyond loopback, and only with TLS."""

from __future__ import annotations

import contextlib
import ipaddress
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from envhub.control.origins import choose_origin
from envhub.errors import RefusedError

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Network:
    bind_url: str
    link: str
    origin: str  # Workspaces are its subdomains. If it is empty, they all share the hub's.
    tls: tuple[Path, Path] | None  # The certificate and its key.

    @classmethod
    def choose(
        cls,
        host: str,
        port: int,
        cert: Path | None,
        key: Path | None,
        *,
        trial: bool,
        public_url: str | None,
        one_origin: bool,
    ) -> Network:
        tls = _check_tls(cert, key)
        try:
            found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise RefusedError(f"cannot resolve --host {host!r}: {error}") from None
        address = ipaddress.ip_address(min(found, key=lambda each: each[0])[4][0])
        if not address.is_loopback and trial:
            raise RefusedError("a trial isolates nothing, so it listens only on loopback")
        if not address.is_loopback and not tls:
            raise RefusedError(
                f"--host {host} is reachable from other machines, so it needs TLS "
                "(--tls-cert, --tls-key)"
            )
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        try:
            with socket.create_server((str(address), port), family=family) as trial_socket:
                port = trial_socket.getsockname()[1]
        except OSError as error:
            why = str(error.strerror).partition(" (while")[0]
            raise RefusedError(
                f"cannot listen on {host}:{port}: {why}. Choose another --port, or 0 for a free one"
            ) from None
        bind_url = _url(tls, str(address), port)
        if one_origin or (trial and public_url is None):  # A trial has no colleagues.
            name = socket.gethostname() if address.is_unspecified else host.strip("[]")
            return cls(bind_url, _url(tls, name, port), "", tls)
        origin = choose_origin(public_url, port, cert)
        if public_url is None and str(address) not in (LOOPBACK, "::1"):
            raise RefusedError(f"browsers look for {origin} on {LOOPBACK}, and not on {host}")
        return cls(bind_url, f"{origin}/", origin, tls)


def free_ports(count: int) -> list[int]:
    """On loopback, and all different."""
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _url(tls: object, host: str, port: int) -> str:
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"


def _check_tls(cert: Path | None, key: Path | None) -> tuple[Path, Path] | None:
    if not (cert and key):
        if cert or key:
            raise RefusedError("TLS needs both --tls-cert and --tls-key")
        return None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password=b"")
    except OSError as error:
        why = "expected PEM files, with an unencrypted key that belongs to the certificate"
        why = why if isinstance(error, ssl.SSLError) else str(error.strerror)
        raise RefusedError(f"cannot use --tls-cert {cert} and --tls-key {key}: {why}") from None
    return cert.absolute(), key.absolute()
