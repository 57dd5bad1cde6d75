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

from envserver.host.children import WaitedChildren
from envserver.host.interpreters import choose_pythons
from envserver.host.starter import WorkerStarter
from envserver.link.kernel.job_control import leave_terminal
from envserver.server.access.users_command import run_users_command
from envserver.server.check_command import run_check_command
from envserver.server.flags import parse_flags

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main() -> None:
    if sys.argv[1:2] == ["users"]:
        run_users_command(sys.argv[2:])
        return
    if sys.argv[1:2] == ["check"]:
        sys.exit(run_check_command(sys.argv[2:]))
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
        leave_terminal()
        threading.Thread(target=_stop_with, args=(launcher,), daemon=True).start()
    try:
        _serve(flags, launcher)
    except KeyboardInterrupt:
        logging.getLogger("envserver").info("stopped")
    except ValueError as error:
        if not launcher:
            sys.exit(f"envserver: error: {error}")
        launcher.sendall(str(error).encode())
        sys.exit(1)


def _serve(flags: argparse.Namespace, launcher: socket.socket | None) -> None:
    _allow_many_files()
    choose_pythons(flags.offers)
    pythons = {offer.python for offer in flags.offers}
    with contextlib.closing(WaitedChildren()) as children:
        templates = pythons if flags.start == "auto" else ()
        starter = WorkerStarter(children, templates, flags.debug, flags.program)
        from envserver.server.serving import serve  # gRPC loads while the templates start.

        serve(flags, starter, launcher)


def _allow_many_files() -> None:
    """Each session takes a few descriptors, and the usual soft limit is 1024."""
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
