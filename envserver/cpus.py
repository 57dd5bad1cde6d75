"""How many processors this process may use, and which one it is on."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

# -1 where the system does not say.
current_cpu: Callable[[], int] = (
    ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else lambda: -1
)


def usable_cpus(root: Path = Path("/")) -> int:
    """The processors that it may run on, or the smallest quota of its control groups."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for folder in _control_groups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, then v1.
            with contextlib.suppress(OSError, ValueError):  # No such file, or a quota of "max".
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                if quota > 0:
                    cpus = min(cpus, math.ceil(quota / period))
    return cpus


def _control_groups(root: Path) -> Iterator[Path]:
    """Its own and those above. In a container only the top may be there, and is its own."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                for each in (own, *own.parents):
                    yield root / "sys/fs/cgroup" / controllers / each
