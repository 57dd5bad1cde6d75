"""Files that an environment is writing. A fork copies their buffers, so it empties those first."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import io
import os
import sys
from typing import Any

from envserver.worker.snapshots.outside_state import refusal

_PLAIN_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.FileIO)  # In the order of flushing.


def flush_logs(logs: dict[int, str], for_clone: bool) -> set[int]:
    """Returns the descriptors of compressed ones, which only one process can go on with."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    ctypes.CDLL(None).fflush(None)
    writers: dict[int, list[Any]] = {descriptor: [] for descriptor in logs}
    for each in gc.get_objects() if logs else ():
        if issubclass(type(each), io.IOBase):
            with contextlib.suppress(Exception):  # It is closed, or is no log.
                writers[each.fileno()].append(each)
    compressed = set()
    for descriptor, found in writers.items():
        name = logs[descriptor]
        if not found:
            raise refusal(f"a file open for writing whose buffer Python cannot flush ({name})")
        if any(type(each) not in _PLAIN_WRITERS for each in found):
            if not for_clone:
                raise refusal(f"a compressed file open for writing ({name}); write plain text")
            compressed.add(descriptor)
        else:
            for writer in sorted(found, key=lambda each: _PLAIN_WRITERS.index(type(each))):
                writer.flush()
    return compressed


def discard_writes(descriptors: set[int]) -> None:
    for descriptor in descriptors:
        nothing = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nothing, descriptor, inheritable=False)
        os.close(nothing)
