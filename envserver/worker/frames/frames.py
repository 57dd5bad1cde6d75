"""The interface through which a group meets an action frame and a result frame."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, Generic

from gymnasium.spaces import Box

from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tree import Tree
from envserver.worker.errors import RefusedError
from envserver.worker.groups.group import Actions, Results


class Frames(abc.ABC, Generic[Actions, Results]):
    """A worker's rows of the session's frames."""

    def __init__(self, slots: Slots, observations: Tree, actions: Tree) -> None:
        self.slots = slots
        self.observations = observations
        self.actions = actions
        self._all_rows = range(len(slots.rewards.rows))
        self.reward_space: Box | None = None  # Set where a vector's rewards may be arrays.
        self.may_tabulate = True  # The public protocol has no table for a single environment.
        self.latest: dict[int, Transition] = {}  # By row, for a policy to act on.
        self.holds_results = True  # Whether all that has a slot went there at the last `write`.

    @abc.abstractmethod
    def read(self, side: bytes) -> tuple[Sequence[int], Actions]:
        """The rows to step, and copies of their actions, which an environment may keep."""

    @abc.abstractmethod
    def write(self, rows: Sequence[int], results: Results) -> bytes:
        """Returns the side message."""

    @abc.abstractmethod
    def outcome_of(self, row: int) -> tuple[Any, Any, Any]:
        """The reward and the two flags that were last written."""

    def observed(self) -> list[Any]:
        """A column of the latest observations for each leaf. They are good until the next step."""
        raise RefusedError("workers cannot run a policy in a PettingZoo environment")

    def side_for(self, columns: list[Any]) -> bytes:
        """Takes a column of actions for each leaf, and returns what `read` then needs."""
        raise NotImplementedError

    def info_value(self, row: int, key: str) -> Any:
        """From the row's latest info, or None."""
        return self.latest[row][4].get(key) if row in self.latest else None


def check_rows(rows: Any, all_rows: range) -> Sequence[int]:
    """The rows that a command names. None named means all."""
    if type(rows) is list and (not rows or rows == list(all_rows)):
        return all_rows
    if (
        type(rows) is not list
        or not all(type(row) is int and row in all_rows for row in rows)
        or len(set(rows)) != len(rows)
    ):
        raise RefusedError(f"rows must be distinct numbers from 0 to {all_rows[-1]}")
    return rows
