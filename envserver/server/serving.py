"""Puts a server together from its flags, and runs it until it is interrupted."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import secrets
import socket
import threading

from envserver.host.quotas import Quota
from envserver.host.snapshots import Snapshots
from envserver.host.starter import WorkerStarter
from envserver.host.trials import try_offers
from envserver.link.kernel import kernel
from envserver.server.access.admission import Access
from envserver.server.access.users import Users
from envserver.server.announcing import announced
from envserver.server.grpc_server import Server, listen
from envserver.server.headroom import Headroom
from envserver.server.metrics import Metrics
from envserver.server.relay.step_listener import StepListener
from envserver.server.resources import Resources
from envserver.text.tokens import read_token
from envserver.wire.plan import Plan

_MEBIBYTE = 2**20


def serve(
    flags: argparse.Namespace, starter: WorkerStarter, launcher: socket.socket | None
) -> None:
    access, own_token = _access(flags), ""
    if launcher and access.is_for_own_account and not kernel.CAN_TELL_OWNERS:
        access = dataclasses.replace(access, token=(own_token := secrets.token_urlsafe()))
    with contextlib.ExitStack() as cleanup:
        resources = _resources(flags, starter)
        server = Server(resources, access, flags.host, flags.port)
        if flags.step_port != "off":
            listener = listen(server.host, flags.step_port, "--step-port")
            resources.step_listener = StepListener(listener, access.tls_context())
        try_offers(resources, starter)
        if flags.metrics_port is not None:
            _publish_metrics(resources, server.host, flags.metrics_port)
        server.start()
        cleanup.callback(server.stop)
        if flags.announce:
            cleanup.enter_context(announced(flags.announce, server.address, flags.advertise))
        if launcher:
            launcher.sendall(f"listening on {server.address} {own_token}".encode())
            launcher.shutdown(socket.SHUT_WR)
        else:
            steps = resources.step_listener.port if resources.step_listener else "off"
            print(
                f"serving {', '.join(resources.plans)}; step port {steps}; "
                f"listening on {server.address}",
                flush=True,
            )
        while True:
            # Not for ever: a signal that another thread receives is handled when this one wakes.
            threading.Event().wait(0.2)


def _access(flags: argparse.Namespace) -> Access:
    users = flags.users and Users(flags.users)
    # Beside --users, ENVSERVER_TOKEN is somebody's token for a client, and must not become a key
    # to everybody's sessions.
    token = read_token(flags.token_file) if flags.token_file or not users else None
    return Access(token, flags.tls_cert, flags.tls_key, flags.tls_client_ca, flags.insecure, users)


def _resources(flags: argparse.Namespace, starter: WorkerStarter) -> Resources:
    max_message = flags.max_message_mb * _MEBIBYTE
    max_memory = flags.max_worker_memory_mb and flags.max_worker_memory_mb * _MEBIBYTE
    plans = {
        offer.name: Plan(
            offer,
            max_message,
            allow_calls=not flags.no_calls,
            max_memory=max_memory,
            timed=flags.metrics_port is not None,
            debug=flags.debug,
        )
        for offer in flags.offers
    }
    metrics = Metrics(list(plans))
    return Resources(
        plans=plans,
        sessions=Quota("sessions", "--max-sessions", flags.max_sessions),
        envs=Quota("environments", "--max-envs", flags.max_envs),
        workers=Quota("workers", "--max-workers", flags.max_workers),
        watchers=Quota("watchers", "--max-watchers", flags.max_watchers),
        max_message=max_message,
        metrics=metrics,
        counters=metrics.counters,
        renderable=flags.renderable,
        cpus=flags.cpus or kernel.usable_cpus(),
        starter=starter,
        snapshots=Snapshots(
            Quota("snapshots", "--max-snapshots", flags.max_snapshots), starter.children
        ),
        debug=flags.debug,
        require_headroom=Headroom().require,
    )


def _publish_metrics(resources: Resources, host: str, port: int) -> None:
    try:
        port = resources.metrics.publish(host, port)
    except ImportError as error:
        raise ValueError("--metrics-port needs a package: pip install prometheus-client") from error
    except OSError as error:
        raise ValueError(f"cannot use --metrics-port {port}: {error.strerror}") from error
    print(f"metrics at http://{f'[{host}]' if ':' in host else host}:{port}/metrics", flush=True)
