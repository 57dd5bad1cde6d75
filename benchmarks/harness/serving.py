"""The `envserver` command, for benchmarks that need flags which `launch` lacks."""

from __future__ import annotations

import contextlib
import subprocess
import sys
from collections.abc import Iterator

import psutil


@contextlib.contextmanager
def serve(*flags: object) -> Iterator[tuple[str, psutil.Process]]:
    """Its address and its process."""
    command = [sys.executable, "-m", "envserver", "--port", "0", *map(str, flags)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with psutil.Popen(command, **pipes) as server:
        try:
            yield server.stdout.readline().split()[-1], server
        finally:
            server.terminate()


def workers_of(server: psutil.Process) -> list[psutil.Process]:
    found = []
    for child in server.children():
        with contextlib.suppress(psutil.Error):
            if child.name() == "env-worker":
                found.append(child)
    return found


def megabytes(processes: list[psutil.Process]) -> float:
    """Their proportional share, in which a page that n processes share counts 1/n for each."""
    return sum(each.memory_full_info().pss for each in processes) / 1e6
