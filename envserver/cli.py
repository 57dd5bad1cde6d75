"""The `envserver` command."""

from __future__ import annotations

import argparse
import contextlib
import logging
import os
import resource
import signal
import socket
import sys
import threading

from envserver.access import Access
from envserver.announcing import announced
from envserver.flags import parse_flags
from envserver.house import House, LoadError
from envserver.limits import Quota, usable_cpus
from envserver.metrics import Metrics
from envserver.offer import Plan
from envserver.server import Server
from envserver.wire.token import read_token

_MEBIBYTE = 2**20
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main() -> None:
    flags = parse_flags(sys.argv[1:])
    launcher = None if flags.launcher is None else socket.socket(fileno=flags.launcher)
    logging.basicConfig(
        format="%(asctime)s envserver: %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
        level=logging.ERROR if launcher else logging.INFO,
    )
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    if launcher:
        threading.Thread(target=_stop_with, args=(launcher,), daemon=True).start()
    try:
        _serve(flags, launcher)
    except KeyboardInterrupt:
        logging.getLogger("envserver").info("stopped")
    except (LoadError, ValueError) as error:
        if not launcher:
            sys.exit(f"envserver: error: {error}")
        launcher.sendall(str(error).encode())
        sys.exit(1)


def _serve(flags: argparse.Namespace, launcher: socket.socket | None) -> None:
    token = read_token(flags.token_file)
    access = Access(token, flags.tls_cert, flags.tls_key, flags.tls_client_ca, flags.insecure)
    _allow_many_files()
    with contextlib.ExitStack() as cleanup:
        house = _house(flags)
        cleanup.callback(house.nursery.close)
        server = Server(house, access, flags.host, flags.port)
        house.load()
        if flags.metrics_port is not None:
            _publish_metrics(house, server.host, flags.metrics_port)
        server.start()
        cleanup.callback(server.stop)
        if flags.announce:
            cleanup.enter_context(announced(flags.announce, server.address, flags.advertise))
        if launcher:
            launcher.sendall(f"listening on {server.address}".encode())
            launcher.shutdown(socket.SHUT_WR)
        else:
            print(f"serving {', '.join(house.plans)}; listening on {server.address}", flush=True)
        while True:
            # Not for ever: a signal that another thread receives is handled when this one wakes.
            threading.Event().wait(0.2)


def _house(flags: argparse.Namespace) -> House:
    max_message = flags.max_message_mb * _MEBIBYTE
    max_memory = flags.max_worker_memory_mb and flags.max_worker_memory_mb * _MEBIBYTE
    plans = {
        offer.name: Plan(
            offer,
            max_message,
            allow_calls=not flags.no_calls,
            max_memory=max_memory,
            timed=flags.metrics_port is not None,
        )
        for offer in flags.offers
    }
    return House(
        plans,
        sessions=Quota("sessions", "--max-sessions", flags.max_sessions),
        envs=Quota("environments", "--max-envs", flags.max_envs),
        workers=Quota("workers", "--max-workers", flags.max_workers),
        watchers=Quota("watchers", "--max-watchers", flags.max_watchers),
        max_message=max_message,
        metrics=Metrics(list(plans)),
        renderable=flags.renderable,
        cpus=flags.cpus or usable_cpus(),
    )


def _publish_metrics(house: House, host: str, port: int) -> None:
    try:
        port = house.metrics.publish(host, port)
    except ImportError as error:
        raise ValueError("--metrics-port needs a package: pip install prometheus-client") from error
    except OSError as error:
        raise ValueError(f"cannot use --metrics-port {port}: {error.strerror}") from error
    print(f"metrics at http://{f'[{host}]' if ':' in host else host}:{port}/metrics", flush=True)


def _allow_many_files() -> None:
    """Each worker takes a few descriptors, and the usual soft limit is 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))


def _interrupt(number: int, frame: object) -> None:
    for each in _STOP_SIGNALS:  # Stopping takes a few seconds at most; let it finish.
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _stop_with(launcher: socket.socket) -> None:
    with contextlib.suppress(OSError):
        launcher.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)
