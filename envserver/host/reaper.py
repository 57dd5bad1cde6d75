"""Ends a worker's whole family. As a process, it does so for all once their host is gone.

A family is the worker's process group, and every process that has inherited the worker's mark in
its environment: simulators often start their helpers in a session of their own.

That process outlives a killed host by a moment. It imports no library, to stay small.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Iterable

from envserver.link.kernel import kernel
from envserver.text.commandline import python_running
from envserver.wire.plan import MARK_VARIABLE

_python, *_arguments = python_running(__name__, sys.executable)
COMMAND = [_python, "-I", "-S", *_arguments]
WAITING = "waiting-copy"  # A snapshot's mark has this in place of a number.


def end_families(groups: Iterable[int], mark_prefixes: Iterable[str], strangers: set[int]) -> None:
    """It passes over the pids in `strangers`, and adds those that are in no worker's family."""
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    marks = tuple(f"{MARK_VARIABLE}={prefix}".encode() for prefix in mark_prefixes)
    waiting = f"/{WAITING}/".encode()
    for pid in kernel.processes() - strangers:
        try:
            variables = kernel.variables(pid)
            own = [each for each in variables if each.startswith(MARK_VARIABLE.encode())]
            if any(each.startswith(marks) for each in own):
                os.kill(pid, signal.SIGKILL)
            elif variables and (not own or waiting in own[0]):
                strangers.add(pid)
        except OSError:
            strangers.add(pid)


def main() -> None:
    """Read `+pid` and `-pid` lines until the server closes the pipe, or dies."""
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    end_families(groups, sys.argv[1:], set())
