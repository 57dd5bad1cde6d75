"""What the frames of both kinds of vector share: actions arrive as a column for each leaf."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from envserver.wire.frames.columns import quickest_columns
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tree import Tree
from envserver.worker.errors import RefusedError
from envserver.worker.frames.frames import Frames, check_rows
from envserver.worker.frames.side_messages import read_side
from envserver.worker.groups.group import Actions, Results


class BatchedFrames(Frames[Actions, Results]):
    def __init__(self, slots: Slots, observations: Tree, actions: Tree, lock_step: bool) -> None:
        super().__init__(slots, observations, actions, lock_step)
        self._last_rows: Sequence[int] = self._all_rows
        self.plain_actions = (
            None if actions.nested or not slots.actions[0] else slots.actions[0].rows
        )
        # A quick writer of all but the infos. It returns False for results that are not plain.
        self.write_plain: Callable[[Any], bool] | None = None
        fixed = [slot.rows for slot in slots.actions if slot is not None]
        self._copy_actions = (
            quickest_columns(fixed).copies if len(fixed) == len(slots.actions) else None
        )

    def _read_columns(self, side: bytes) -> tuple[Sequence[int], list[Any]]:
        if not side and self._copy_actions:
            self._last_rows = self._all_rows
            return self._all_rows, self._copy_actions()
        found = read_side(side) if side else {}
        rows = self._last_rows = check_rows(found.get("rows", []), self._all_rows)
        given = found.get("leaves", {})
        if type(given) is not dict:
            raise RefusedError("a side message's leaves must be a map")
        columns = []
        for index, slot in enumerate(self._slots.actions):
            if slot is not None and index not in given:
                columns.append(slot.rows[: len(rows)].copy())
            elif _has_length(given.get(index), len(rows)):
                columns.append(given[index])
            else:
                name = self._actions.leaves[index].name("action")
                raise RefusedError(f"{name} needs a value for each of {len(rows)} environments")
        return rows, columns

    def last_step(self) -> Iterable[tuple[int, Any, Any, Any]]:
        slots = self._slots
        columns = (
            each.rows.tolist() for each in (slots.rewards, slots.terminated, slots.truncated)
        )
        return zip(self._last_rows, *columns, strict=False)


def _has_length(column: Any, length: int) -> bool:
    if type(column) is np.ndarray:
        return column.ndim > 0 and len(column) == length
    return type(column) is list and len(column) == length
