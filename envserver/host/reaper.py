"""Ends a worker's whole family. Run as a script, it does so for all once the server is gone.

A family is the worker's process group, and every process that has inherited the worker's mark in
its environment: simulators often start their helpers in a session of their own.

The script outlives a killed server by a moment. It imports nothing of the project, to stay tiny.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Iterable

MARK_VARIABLE = "ENVSERVER_WORKER"  # As in envserver/wire/plan.py.
WAITING = "waiting-copy"  # A snapshot's mark has this in place of a number.


def end_families(groups: Iterable[int], mark_prefixes: Iterable[str], strangers: set[str]) -> None:
    """It passes over the pids in `strangers`, and adds those that are in no worker's family."""
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    marks = tuple(f"{MARK_VARIABLE}={prefix}".encode() for prefix in mark_prefixes)
    waiting = f"/{WAITING}/".encode()
    for name in {*os.listdir("/proc")} - strangers if sys.platform == "linux" else ():  # noqa: PTH208
        if not name.isdigit():
            continue
        try:
            with open(f"/proc/{name}/environ", "rb") as file:  # noqa: PTH123
                environ = file.read()
            if any(entry.startswith(marks) for entry in environ.split(b"\0")):
                os.kill(int(name), signal.SIGKILL)
            elif environ and (MARK_VARIABLE.encode() not in environ or waiting in environ):
                strangers.add(name)
        except OSError:
            strangers.add(name)


def _main() -> None:
    """Read `+pid` and `-pid` lines until the server closes the pipe, or dies."""
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    end_families(groups, sys.argv[1:], set())


if __name__ == "__main__":
    _main()
