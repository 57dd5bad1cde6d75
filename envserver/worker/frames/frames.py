"""The interface through which a group meets an action frame and a result frame."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from typing import Any, Generic

from gymnasium.spaces import Box

from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tree import Tree
from envserver.worker.errors import RefusedError
from envserver.worker.groups.group import Actions, Results


class Frames(abc.ABC, Generic[Actions, Results]):
    """A command for n of the rows uses the first n positions of each slot."""

    def __init__(self, slots: Slots, observations: Tree, actions: Tree, lock_step: bool) -> None:
        """With `lock_step`, the slots are the worker's rows of the session's frames."""
        self._lock_step = lock_step
        self._slots = slots
        self._observations = observations
        self._actions = actions
        self._all_rows = range(len(slots.rewards.rows))
        self.reward_space: Box | None = None  # Set where a vector's rewards may be arrays.

    @abc.abstractmethod
    def read(self, side: bytes) -> tuple[Sequence[int], Actions]:
        """The rows to step, and copies of their actions, which an environment may keep."""

    @abc.abstractmethod
    def write(self, rows: Sequence[int], results: Results) -> bytes:
        """Returns the side message."""

    @abc.abstractmethod
    def last_step(self) -> Iterable[tuple[int, Any, Any, Any]]:
        """For each environment that was last written: the row, the reward and the two flags."""


def check_rows(rows: Any, all_rows: range) -> Sequence[int]:
    """The rows that a command names. None named means all."""
    if type(rows) is list and rows in ([], list(all_rows)):
        return all_rows
    if (
        type(rows) is not list
        or not all(type(row) is int and row in all_rows for row in rows)
        or len(set(rows)) != len(rows)
    ):
        raise RefusedError(f"rows must be distinct numbers from 0 to {all_rows[-1]}")
    return rows
