"""A worker's share of the cores, for the thread pools of BLAS and OpenMP."""

from __future__ import annotations

import os
import sys

import threadpoolctl

from envserver.wire.plan import THREAD_VARIABLES


def use_threads(count: int) -> None:
    """Python has started with one thread, so that many workers never make a full pool each."""
    if count > 1:
        os.environ |= dict.fromkeys(THREAD_VARIABLES, str(count))  # For libraries yet to load.
        threadpoolctl.threadpool_limits(count)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # The first call sizes a pool that no snapshot could end.
            torch.set_num_threads(count)
