"""The bytes of some environments' rows in a frame, for those who move them without reading them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from envserver.wire import envserver_pb2 as pb

FramePair: TypeAlias = tuple[memoryview, memoryview]  # The action frame and the result frame.


class Rows:
    """Of one frame, whose layout has been checked."""

    def __init__(self, frame: memoryview, slots: Iterable[pb.Slot], count: int) -> None:
        def table(offset: int, width: int) -> np.ndarray:
            return np.frombuffer(frame, np.uint8, count * width, offset).reshape(count, width)

        self.frame = frame
        fixed = [slot for slot in slots if slot.dtype]
        # Each of these has a row of bytes for each environment.
        self.tags = [table(slot.tag_offset, 1) for slot in fixed]
        self.tables = self.tags + [
            table(slot.offset, math.prod(slot.shape) * np.dtype(slot.dtype).itemsize)
            for slot in fixed
        ]

    def spans(self, rows: range) -> list[memoryview]:
        return [table[rows.start : rows.stop].reshape(-1).data for table in self.tables]

    def copy_from(self, other: Rows, ours: Sequence[int], theirs: Sequence[int]) -> None:
        for target, source in zip(self.tables, other.tables, strict=True):
            target[as_index(ours)] = source[as_index(theirs)]


def as_index(rows: Sequence[int]) -> slice | Sequence[int]:
    """NumPy is several times quicker with a slice."""
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows


def rows_of(layout: pb.Layout, frames: FramePair, count: int) -> tuple[Rows, Rows]:
    """Of the action frame and of the result frame."""
    results = [*layout.observations, layout.rewards, layout.terminated, layout.truncated]
    return Rows(frames[0], layout.actions, count), Rows(frames[1], results, count)


def allocate_frames(layout: pb.Layout) -> FramePair:
    return np.zeros(layout.action_size, np.uint8).data, np.zeros(layout.result_size, np.uint8).data
