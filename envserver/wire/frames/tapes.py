"""Tapes: what one worker's environments gave at each step of a sequence.

A tape is a msgpack list with a record for each step. A record is a list of three byte strings:

- The worker's rows of the result frame: the data of each slot, and then the tags of each. If only
  the last observations are wanted, their slots are left out, and the frame has them afterwards.
- The side message.
- What a policy chose. For a network, that is its raw actions, followed by its masks if it uses
  them. For any other, it is a packed list with a column of actions for each leaf.

This format is private, so change PRIVATE_VERSION with it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgpack

from envserver.signals import raise_if_from_signal
from envserver.wire import WireError
from envserver.wire.frames.layout import Slot, Slots


class Tape(NamedTuple):
    """Each part of the records, step by step."""

    rows: Sequence[bytes] = ()
    sides: Sequence[bytes] = ()
    choices: Sequence[bytes] = ()


def recorded_slots(slots: Slots, last_only: bool) -> list[Slot]:
    return [*filter(None, () if last_only else slots.observations), *slots[2:]]


def spans_of(slots: Iterable[Slot | None]) -> list[memoryview]:
    """Joined, they are the rows of a record. A step's actions travel in the same form."""
    fixed = [*filter(None, slots)]
    return [slot.data for slot in fixed] + [slot.tags for slot in fixed]


def put_rows(rows: bytes, spans: list[memoryview]) -> None:
    start = 0
    for span in spans:
        span[:] = rows[start : (start := start + len(span))]


def read_tape(packed: bytes, row_bytes: int) -> Tape:
    try:
        tape = Tape(*zip(*msgpack.unpackb(packed), strict=True))
    except (TypeError, ValueError) as error:
        raise_if_from_signal(error)
        raise WireError("a tape is malformed") from error
    if any({*map(type, part)} - {bytes} for part in tape) or {*map(len, tape.rows)} - {row_bytes}:
        raise WireError("a tape's records do not fit the layout")
    if not len(tape.rows) == len(tape.sides) == len(tape.choices):
        raise WireError("a tape's records are incomplete")
    return tape
