"""What the frames of both kinds of vector share: actions arrive as a column for each leaf."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from envserver.wire.frames.tags import SCALAR_TYPES, as_given
from envserver.wire.frames.tree import Leaf
from envserver.worker import packing
from envserver.worker.errors import RefusedError
from envserver.worker.frames.frames import Frames, check_rows
from envserver.worker.frames.side_messages import read_side
from envserver.worker.groups.group import Actions, Results


class BatchedFrames(Frames[Actions, Results]):
    def _read_columns(self, side: bytes) -> tuple[Sequence[int], list[Any]]:
        rows: Sequence[int] = self._all_rows
        given: Any = {}
        if side:
            found = read_side(side)
            rows, given = check_rows(found.get("rows", []), self._all_rows), found.get("leaves", {})
            if type(given) is not dict:
                raise RefusedError("a side message's leaves must be a map")
        columns = []
        for index, slot in enumerate(self.slots.actions):
            if slot is not None and index not in given:
                column = slot.rows.copy() if rows is self._all_rows else slot.rows[rows]
                columns.append(_as_given(column, tag) if (tag := slot.tags[rows[0]]) else column)
            elif _has_length(given.get(index), len(rows)):
                columns.append(given[index])
            else:
                name = self.actions.leaves[index].name("action")
                raise RefusedError(f"{name} needs a value for each of {len(rows)} environments")
        return rows, columns

    def outcome_of(self, row: int) -> tuple[Any, Any, Any]:
        _, _, rewards, terminated, truncated = self.slots
        return rewards.rows.item(row), terminated.rows.item(row), truncated.rows.item(row)

    def observed(self) -> list[Any]:
        return [
            slot.rows if slot else self._observed_without_slot(leaf)
            for leaf, slot in zip(self.observations.leaves, self.slots.observations)  # noqa: B905
        ]

    def _observed_without_slot(self, leaf: Leaf) -> Sequence[Any]:
        """A row that has none, as after a restart, ignores its next action."""
        latest = self.latest
        return tuple(
            leaf.pick(latest[row][0]) if row in latest else leaf.space.sample()
            for row in self._all_rows
        )

    def side_for(self, columns: list[Any]) -> bytes:
        leaves = {}
        for index, slot in enumerate(self.slots.actions):
            column = columns[index]
            if slot and column.dtype == slot.rows.dtype and column.shape == slot.rows.shape:
                slot.rows[...], slot.tags[:] = column, bytes(len(column))
            else:
                leaves[index] = column
        return packing.pack({"leaves": leaves}) if leaves else b""


def _as_given(column: Any, tag: int) -> Any:
    if tag >= len(SCALAR_TYPES):
        raise RefusedError(f"an action has the unknown tag {tag}")
    return as_given(column, tag)


def _has_length(column: Any, length: int) -> bool:
    if type(column) is np.ndarray:
        return column.ndim > 0 and len(column) == length
    return type(column) is list and len(column) == length
