"""Keeps a session's workers on separate cores, without pinning them.

A client wakes its workers while it still holds its own core, so Linux tends to put two of them on
one of the others. They then spin and never sleep, so it does not place them again. They step one
after the other, while the client's core stands idle. A worker also keeps off the core of a driver
that spins. One that does not spin itself is left where Linux puts it.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable

from envserver.cpus import current_cpu
from envserver.link.block import CPU
from envserver.link.ends import Link


def spreader(link: Link, worker: int, workers: int) -> Callable[[], None] | None:
    """What a worker calls whenever it may have met another, if there is a core for each."""
    if sys.platform != "linux" or link.cores < max(workers, 2):
        return None
    everyone = [link.words(each) for each in range(workers)]
    own, driver_cpu = everyone[worker], link.turns.driver_cpu

    def spread() -> None:
        """Two workers can only meet if one has moved, and that one moves on."""
        if (cpu := current_cpu()) + 1 == own[CPU] != driver_cpu():
            return
        own[CPU] = 0  # Or the other would take this core for ours, and leave it too.
        if not link.turns.spins():
            return
        if cpu in (taken := {driver_cpu() - 1, *(words[CPU] - 1 for words in everyone)}):
            _move_off(taken)
        own[CPU] = current_cpu() + 1

    return spread


def _move_off(cpus: set[int]) -> None:
    allowed = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):  # No other is allowed.
        os.sched_setaffinity(0, allowed - cpus)
        os.sched_setaffinity(0, allowed)
