"""Keeps gRPC from crashing a forked child that only wants to start another program.

gRPC starts new threads in every forked child. If the child closes its descriptors before the one
that polls has begun to wait, that thread aborts the process. A notebook's `!command` closes them,
and so does `subprocess` with a `preexec_fn`. A thread that waits already is not woken by that.
"""

from __future__ import annotations

import time

from envserver.link.kernel import kernel

_PATIENCE_SECONDS, _PAUSE_SECONDS = 0.5, 200e-6


def let_threads_fall_asleep() -> None:
    """For a child that has just been forked, whose only other threads are such new ones."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    # Two looks, because one thread may wake another in the middle of a look.
    while max(_threads_awake(), _threads_awake()) and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)


def _threads_awake() -> int:
    return sum(not sleeps for _, sleeps in kernel.threads())
