"""The episodes that were under way at a checkpoint, from which `--resume --exact` goes on.

Their file is named after the checkpoint's step, and is written before it. So whichever checkpoint
a run is left with, the right file is there.
"""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

import msgpack

from agentclient.errors import RunError
from agentclient.learn.runs.storage import Stored, check_format, write_atomically
from agentclient.learn.settings import Strict, validate

_FORMAT = 2  # That of the run.
_NAME = "under-way-{}.msgpack"


class UnderWay(Strict):
    """Each list but the last has an item for each environment."""

    recordings: list[bytes]
    returns: list[float]
    lengths: list[int]
    discounted_returns: list[float]
    seeding: list[list[list[int]]]  # What decides the seeds after a failure.


def write(run: Path, steps: int, under_way: UnderWay) -> None:
    body = msgpack.packb(under_way.model_dump())
    write_atomically(run / _NAME.format(steps), msgpack.packb([_FORMAT, zlib.crc32(body), body]))


def remove(run: Path, but_steps: int | None) -> None:
    for path in run.glob(_NAME.format("*")):
        if path.name != _NAME.format(but_steps):
            path.unlink(missing_ok=True)


def read(checkpoint: Stored) -> UnderWay | None:
    """None before the first step, when a run starts from its seed anyway."""
    if not (steps := checkpoint.counters().steps):
        return None
    if not (path := checkpoint.path.with_name(_NAME.format(steps))).is_file():
        raise cannot_go_on(
            "its checkpoint has no recordings of the episodes that were under way. They are kept "
            "by `agentclient train` for a run that is unfinished, if its environments are recorded"
        )
    try:
        found, checksum, body = msgpack.unpackb(path.read_bytes())
        fields: Any = zlib.crc32(body) == checksum and msgpack.unpackb(body)
    except (TypeError, ValueError):
        found, fields = _FORMAT, None
    check_format(found, path)
    if not fields:
        raise cannot_go_on(f"{path} is damaged")
    return validate(UnderWay, fields, str(path))


def cannot_go_on(why: str) -> RunError:
    return RunError(
        f"cannot resume exactly: {why}. Nothing has changed. Leave out --exact to go on from new "
        "episodes"
    )
