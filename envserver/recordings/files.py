"""A recording as bytes: a line that names the format, a checksum, and a `Recording` message."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable

from google.protobuf.message import DecodeError

from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Plan
from envserver.wire.sources import source_of

FORMAT = 1
MAX_BYTES = 64 * 2**20
SUFFIX = ".envrec"

_FIRST_LINE = re.compile(rb"envserver recording (\d{1,9})\n")


class RecordingError(ValueError):
    """A recording cannot be read or written."""


def recording_of(plan: Plan, row: int, events: Iterable[pb.Event]) -> pb.Recording:
    given = plan.env_kwargs[row % len(plan.env_kwargs)] if plan.env_kwargs else {}
    return pb.Recording(
        name=plan.offer.name,
        source=source_of(plan.offer),
        env_index=plan.first_env + row,
        env_kwargs=pb.Kwargs(values={name: bytes.fromhex(each) for name, each in given.items()}),
        render_mode=None if plan.may_not_render else plan.render_mode,
        timeout_seconds=plan.timeout,
        events=events,
    )


def to_bytes(recording: pb.Recording) -> bytes:
    body = recording.SerializeToString(deterministic=True)
    return b"envserver recording %d\n%s%s" % (FORMAT, _checksum(body), body)


def from_bytes(data: bytes, name: str = "the recording") -> pb.Recording:
    if len(data) > MAX_BYTES:
        raise RecordingError(f"{name} is larger than {MAX_BYTES} bytes, the limit for a recording")
    if not (line := _FIRST_LINE.match(data)):
        raise RecordingError(f"{name} is not a recording")
    if (found := int(line[1])) > FORMAT:
        raise RecordingError(
            f"{name} has format {found}, but this release reads up to {FORMAT}; upgrade it"
        )
    checksum, body = data[line.end() :][:4], data[line.end() + 4 :]
    if checksum != _checksum(body):
        raise RecordingError(f"{name} is damaged: it does not match its checksum")
    try:
        return pb.Recording.FromString(body)
    except DecodeError as error:
        raise RecordingError(f"{name} is damaged: {error}") from None


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")


def count_steps(events: Iterable[pb.Event]) -> int:
    return sum(event.kind == pb.Event.STEP for event in events)
