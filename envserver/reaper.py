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

MARK_VARIABLE = "ENVSERVER_WORKER"


def end_families(groups: Iterable[int], mark_prefix: str) -> None:
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    needle = f"\0{MARK_VARIABLE}={mark_prefix}".encode()
    for name in os.listdir("/proc") if sys.platform == "linux" else []:  # noqa: PTH208
        if name.isdigit():
            with contextlib.suppress(OSError), open(f"/proc/{name}/environ", "rb") as environ:  # noqa: PTH123
                if needle in b"\0" + environ.read():
                    os.kill(int(name), signal.SIGKILL)


def _main() -> None:
    """Read `+pid` and `-pid` lines until the server closes the pipe, or dies."""
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    end_families(groups, sys.argv[1])


if __name__ == "__main__":
    _main()
