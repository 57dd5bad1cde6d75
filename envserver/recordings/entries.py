"""What a journal holds. It is private, so change PRIVATE_VERSION with it.

A journal tells of all of a worker's environments, in entries that each start with a byte for their
kind. The two of an ordinary step are raw rows of the frames, and so cost next to nothing to write.
Any other has a size and then msgpack. An operation is an entry that opens it, any that add to it,
and one that closes it. Those that succeed are numbered, by their *serial*.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np

from envserver.recordings.digests import OUTCOME, checksum
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import markers
from envserver.wire.frames.tags import as_given

# These open an operation:
STEP = b"S"  # The rows of the action frame.
RESET = b"X"  # A Reset.
COMMAND = b"C"  # A Command.
# These close one:
RESULTS = b"R"  # The rows of the result frame, without their tags.
DIGESTS = b"D"  # In its place: [row, digest] for each row concerned.
DONE = b"K"
FAILED = b"E"  # The row at fault. It is None if nothing has moved.
# And these stand anywhere:
SERIAL = b"N"  # How many operations have succeeded before.
FORM = b"F"  # The fields of a Form.
SIDE = b"I"  # The side message of a step.
BEGIN = b"B"  # [row, the events before the reset that it is about to have, that one's packed seed].
SEEDS = b"L"  # Of a library's batch: each row's last seed, and whether its next step resets it.
REPLAYED = b"G"  # [row, all its events].
LOST = b"O"  # The rows whose events are no longer known.

_SIZE_BYTES = 4
_NO_ARGUMENTS = msgpack.packb([[], {}])


def entry(kind: bytes, payload: Any = None) -> bytes:
    packed: bytes = msgpack.packb(payload)
    return kind + len(packed).to_bytes(_SIZE_BYTES, "little") + packed


def read_entries(journal: bytes) -> Iterator[tuple[bytes, Any]]:
    """The payload of a FORM is a Form."""
    at, sizes = 0, {STEP: 0, RESULTS: 0}
    while at < len(journal):
        kind, at = journal[at : at + 1], at + 1
        if kind in sizes:
            yield kind, journal[at : (at := at + sizes[kind])]
            continue
        size = int.from_bytes(journal[at : (at := at + _SIZE_BYTES)], "little")
        payload = msgpack.unpackb(journal[at : (at := at + size)])
        if kind == FORM:
            payload = Form(*payload)
            sizes = {STEP: payload.step_bytes, RESULTS: payload.result_bytes}
        yield kind, payload


def pack_events(events: Sequence[pb.Event]) -> bytes:
    return pb.Recording(events=events).SerializeToString()


def unpack_events(packed: bytes) -> list[pb.Event]:
    return [*pb.Recording.FromString(packed).events]


def seed_event(seed: int) -> pb.Event:
    """How the episode of a foreign simulator begins, which follows from its last one's seed."""
    return pb.Event(kind=pb.Event.BEGIN, value=msgpack.packb({"seed": seed}), stands_alone=True)


def as_msgpack(packed: bytes) -> Any:
    """Its markers and pickles stay as they are, so `markers.pack` gives the same value again."""
    return msgpack.unpackb(packed, strict_map_key=False, unicode_errors="surrogatepass")


def attribute_events(command: pb.Attribute, rows: Sequence[int]) -> dict[int, pb.Event]:
    """By row. There are none for a command that only reads."""
    rows, name = command.rows or rows, command.name
    if command.verb == pb.Attribute.SET:
        given = zip(rows, map(markers.pack, as_msgpack(command.arguments)), strict=True)
        return {row: pb.Event(kind=pb.Event.SET, name=name, value=value) for row, value in given}
    if command.verb != pb.Attribute.CALL:
        return {}
    value = command.arguments if has_arguments(command) else b""
    return dict.fromkeys(rows, pb.Event(kind=pb.Event.CALL, name=name, value=value))


def has_arguments(command: pb.Attribute) -> bool:
    return command.arguments not in (b"", _NO_ARGUMENTS)


@dataclass
class Form:
    """What it takes to read a worker's raw rows."""

    count: int  # Of its environments.
    autoreset: int | None
    nest: bytes  # A packed action, with the number of each leaf in that one's place.
    actions: list[Any]  # For each leaf its dtype and shape, or None if it has no slot.
    observation_widths: list[int]

    def __post_init__(self) -> None:
        self._nest, self._leaves = markers.unpack(self.nest), {}
        start = 0
        for index, (dtype, shape) in ((at, each) for at, each in enumerate(self.actions) if each):
            width = np.dtype(dtype).itemsize * math.prod(shape)
            self._leaves[index], start = (start, width), start + self.count * width
        self._tags = start
        self.step_bytes = start + self.count * len(self._leaves)
        self.result_bytes = self.count * (sum(self.observation_widths) + OUTCOME.size)
        self._pack_usual = functools.lru_cache(256)(self._pack)

    def action(self, rows: bytes, row: int, given: dict[int, Any]) -> bytes:
        """Packed. `given` has the leaves that came in the side message."""
        raw = []
        for at, (index, (start, width)) in enumerate(self._leaves.items()):
            if index not in given:
                first, tag = start + row * width, rows[self._tags + at * self.count + row]
                raw.append((index, rows[first : first + width], tag))
        return self._pack(raw, given) if given else self._pack_usual((*raw,))

    def _pack(self, raw: Any, given: dict[int, Any] | None = None) -> bytes:
        leaves = dict(given or {})
        for index, data, tag in raw:
            dtype, shape = self.actions[index]
            leaves[index] = as_given(np.frombuffer(data, dtype).reshape(1, *shape), tag)[0]
        return markers.pack(_fill(self._nest, leaves))

    def digest(self, rows: bytes, row: int) -> bytes:
        parts, start = [], 0
        for width in (*self.observation_widths, 8, 1, 1):
            parts.append(rows[start + row * width : start + (row + 1) * width])
            start += self.count * width
        return checksum(parts[:-3]) + b"".join(parts[-3:])


def _fill(nest: Any, leaves: dict[int, Any]) -> Any:
    if type(nest) is dict:
        return {key: _fill(each, leaves) for key, each in nest.items()}
    return tuple(_fill(each, leaves) for each in nest) if type(nest) is tuple else leaves[nest]
