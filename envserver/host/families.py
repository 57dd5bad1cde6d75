"""Ends a worker's whole family, and removes its temporary folders.

A family is the worker's process group, and every process that has inherited the worker's mark in
its environment: simulators often start their helpers in a session of their own.
"""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
from collections.abc import Iterable

from envserver.link.kernel import kernel
from envserver.signals import ignoring, raise_if_from_signal
from envserver.wire.plan import MARK_VARIABLE, scratch_prefix

WAITING = "waiting-copy"  # A snapshot's mark has this in place of a number.


def end_families(groups: Iterable[int], mark_prefixes: Iterable[str], strangers: set[int]) -> None:
    """It passes over the pids in `strangers`, and adds those that are in no worker's family."""
    mark_prefixes = [*mark_prefixes]
    for group in groups:
        with ignoring(OSError):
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
        except OSError as error:
            raise_if_from_signal(error)
            strangers.add(pid)
    _remove_scratch(tuple(map(scratch_prefix, mark_prefixes)))


def _remove_scratch(prefixes: tuple[str, ...]) -> None:
    with ignoring(OSError), os.scandir(tempfile.gettempdir()) as entries:
        for entry in entries:
            if entry.name.startswith(prefixes):
                shutil.rmtree(entry, ignore_errors=True)
