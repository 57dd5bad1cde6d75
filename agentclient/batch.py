"""A vector's latest results, gathered from its workers' frames, and its actions dealt to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentclient.errors import RefusedError
from agentclient.worker import Worker
from envserver.wire.cells import SCALAR_TAGS
from envserver.wire.tree import Tree

_REWARD_TYPES = {tag: np.dtype(kind) for kind, tag in SCALAR_TAGS.items()}


class Batch:
    """One row for each environment. A leaf of variable size has an array of objects."""

    def __init__(self, tree: Tree, num_envs: int) -> None:
        self._tree = tree
        self._columns = [
            np.full(num_envs, None, object)
            if leaf.dtype is None
            else np.zeros((num_envs, *leaf.shape), leaf.dtype)
            for leaf in tree.leaves
        ]
        self._plain = not tree.nested and tree.leaves[0].dtype is not None
        self.rewards = np.zeros(num_envs, np.float64)
        self.terminated = np.zeros(num_envs, np.bool_)
        self.truncated = np.zeros(num_envs, np.bool_)
        self.reward_type = np.dtype(np.float64)  # A native vector's rewards may have another.
        arrays = [*self._columns, self.rewards, self.terminated, self.truncated]
        fixed = all(leaf.dtype is not None for leaf in tree.leaves)
        self._bytes = [each.reshape(-1).view(np.uint8).data for each in arrays] if fixed else []

    def gather(self, worker: Worker, envs: Sequence[int], side: dict[str, Any]) -> None:
        """Take in the worker's result frame, which holds results for `envs`."""
        slots, count = worker.slots, len(envs)
        if tag := slots.rewards.tag[0]:
            self.reward_type = _REWARD_TYPES.get(tag, self.reward_type)
        if (
            envs is worker.envs and self._bytes
        ):  # A memoryview copies five times quicker than NumPy.
            sources: Any = (*slots.observations, slots.rewards, slots.terminated, slots.truncated)
            for into, (_, data, _) in zip(self._bytes, sources, strict=True):
                start = len(data) // count * envs[0]
                into[start : start + len(data)] = data
            return
        where = list(envs)
        for index, slot in enumerate(slots.observations):
            if slot is None:
                self._columns[index][where] = np.fromiter(side["leaves"][index], object, count)
            else:
                self._columns[index][where] = slot.rows[:count]
        self.rewards[where] = slots.rewards.rows[:count]
        self.terminated[where] = slots.terminated.rows[:count]
        self.truncated[where] = slots.truncated.rows[:count]

    def observations(self, copy: bool) -> Any:
        if self._plain:
            return self._columns[0].copy() if copy else self._columns[0]
        return self._join([column.copy() if copy else column for column in self._columns])

    def observations_of(self, envs: NDArray[np.int64]) -> Any:
        return self._join([column[envs] for column in self._columns])

    def observation_of(self, env: int) -> Any:
        return self._tree.join(column[env] for column in self._columns)

    def _join(self, columns: list[NDArray[Any]]) -> Any:
        return self._tree.join(tuple(each) if each.dtype == object else each for each in columns)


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
