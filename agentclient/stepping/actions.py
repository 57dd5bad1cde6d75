"""A batch of actions, checked and dealt to the workers' frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from agentclient.errors import RefusedError
from agentclient.transport.worker import Worker
from envserver.wire.frames.tree import Tree


def action_columns(tree: Tree, actions: Any, count: int) -> list[Any]:
    """For each leaf, its array or list of `count` actions. Refuses before anything has moved."""
    columns = []
    for leaf in tree.leaves:
        try:
            column = leaf.pick(actions)
        except (LookupError, TypeError):
            raise RefusedError(f"the batch of actions has no {leaf.name('actions')}") from None
        if type(column) is not np.ndarray:
            if isinstance(column, Sequence) and not isinstance(column, str):
                column = list(column)
            else:
                column = np.asarray(column)
        given = len(column) if type(column) is list or column.ndim else "a single value"
        if given != count:
            raise RefusedError(
                f"expected {count} {leaf.name('actions')}, one per environment, but got {given}"
            )
        columns.append(column)
    return columns


def put_actions(worker: Worker, envs: Sequence[int], columns: list[Any]) -> bytes:
    """Write the worker's action frame, and return the side message to post with it."""
    side: dict[str, Any] = {}
    count = len(envs)
    for index, slot in enumerate(worker.slots.actions):
        column = columns[index]
        if (
            slot is not None
            and type(column) is np.ndarray
            and column.dtype == slot.rows.dtype
            and column.shape[1:] == slot.rows.shape[1:]
        ):
            slot.rows[:count] = column
        else:  # Never cast: a float64 action narrowed to float32 gives another trajectory.
            side.setdefault("leaves", {})[index] = column
    if count != len(worker.envs):
        side["rows"] = [env - worker.envs.start for env in envs]
    return worker.side(side) if side else b""
