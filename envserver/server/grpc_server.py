"""Puts the gRPC server together: options, health checks, reflection and the listening socket."""

from __future__ import annotations

import contextlib
import os
import socket
import time

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from envserver.link.kernel import kernel
from envserver.server.access.admission import Access
from envserver.server.headroom import CallThreads
from envserver.server.resources import Resources
from envserver.server.service import Service
from envserver.wire import ENVELOPE_BYTES, SERVICE

_SPARE_THREADS = 64  # For refusals, health checks and Describe while every session is taken.

_KEEPALIVE = [
    ("grpc.keepalive_time_ms", 10_000),
    # A client that is suspended answers no pings, and has an hour. See also `_notice_lost_hosts`.
    ("grpc.keepalive_timeout_ms", 3_600_000),
    ("grpc.http2.ping_timeout_ms", 3_600_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Clients ping every 10 s. Without these, that earns them a GOAWAY.
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.keepalive_permit_without_calls", 1),
]


class Server:
    """Binds at once, so that a busy port shows before the environments are loaded."""

    def __init__(self, resources: Resources, access: Access, host: str, port: int) -> None:
        self._resources = resources
        self.host = access.check_host(host)
        credentials = access.credentials()
        threads = resources.sessions.limit + resources.watchers.limit + _SPARE_THREADS
        self._service = Service(resources, access)
        self._grpc = grpc.server(
            CallThreads(threads),
            handlers=[self._service.handler()],
            interceptors=access.interceptors(),
            maximum_concurrent_rpcs=threads,  # Or a call past the last thread would hang.
            options=[
                ("grpc.so_reuseport", 0),  # Or two servers would share a port without a word.
                ("grpc.max_receive_message_length", resources.max_message + ENVELOPE_BYTES),
                *_KEEPALIVE,
            ],
        )
        self._health = health.HealthServicer()
        self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        names = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._grpc)
        self.address = self._bind(port, credentials)
        self._service.port = int(self.address.rpartition(":")[2])
        _notice_lost_hosts(self._service.port)

    def _bind(self, port: int, credentials: grpc.ServerCredentials | None) -> str:
        host = _bracketed(self.host)
        listen(self.host, port, "--port").close()  # gRPC does not say why it cannot bind.
        try:
            if credentials:
                return f"{host}:{self._grpc.add_secure_port(f'{host}:{port}', credentials)}"
            return f"{host}:{self._grpc.add_insecure_port(f'{host}:{port}')}"
        except RuntimeError as error:
            raise ValueError(f"cannot listen on {host}:{port}: {error}") from error

    def start(self) -> None:
        self._grpc.start()

    def stop(self) -> None:
        """End every stream, and give the sessions a moment to close their environments."""
        self._health.enter_graceful_shutdown()
        # Not a stop without grace, whose error GOAWAY every client's gRPC would print.
        stopped = self._grpc.stop(grace=1)
        self._service.end_sessions()
        stopped.wait()
        deadline = time.monotonic() + 3
        while self._resources.sessions.used and time.monotonic() < deadline:
            time.sleep(0.01)


def listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # As gRPC does, it takes IPv4 too on the address that means all.
        return socket.create_server(
            (host, port), family=family, backlog=1024, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        why = str(error.strerror).partition(" (while")[0]
        raise ValueError(
            f"cannot listen on {_bracketed(host)}:{port}: {why}. Choose another {flag}, or 0 for "
            "a free one"
        ) from error


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _notice_lost_hosts(port: int) -> None:
    """Drop a client whose kernel has not acknowledged a ping for 20 s, as a suspended one's would.

    gRPC has a single option for this and for the answer to a ping, so we set this one ourselves,
    on its listening socket, from which every connection inherits it.
    """
    for descriptor, name in kernel.descriptors().items():
        if name.startswith("socket:"):
            # It may be closed by now, or be no TCP socket.
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as each:
                if each.family != socket.AF_UNIX and each.getsockname()[1] == port:
                    kernel.limit_silence(each, 20)
