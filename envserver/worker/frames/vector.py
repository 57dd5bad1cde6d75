"""A vector's frames: each environment's action out of its row, and its results into it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from envserver.core import compiled
from envserver.wire.encoding.info_table import tabulate
from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.rows import as_index
from envserver.wire.frames.tree import Leaf, Tree
from envserver.worker.errors import UnsendableError
from envserver.worker.frames.batched import BatchedFrames
from envserver.worker.frames.infos import TablePacker
from envserver.worker.frames.side_messages import pack_side
from envserver.worker.groups.vector import Outcome

# Up to this size, stacking rows into a temporary array is quicker than copying each in Python.
_STACK_BYTES = 4096


class VectorFrames(BatchedFrames[Iterable[Any], Outcome]):
    def __init__(self, slots: Slots, observations: Tree, actions: Tree) -> None:
        super().__init__(slots, observations, actions)
        self._tables = TablePacker()
        # These decline what is unusual. NumPy's conversions would cost as much as a cheap step.
        self._read_in_core = self._write_in_core = None
        if compiled and not actions.nested and (slot := slots.actions[0]):
            self._read_in_core = compiled.ActionRows(slot.rows, slot.tags).get
        self._variable = [(at, e) for at, e in enumerate(observations.leaves) if e.dtype is None]
        if compiled:
            *leaves, rewards, terminated, truncated = slots.result_arrays()
            paths = [leaf.path for leaf in observations.leaves if leaf.dtype is not None]
            writer = compiled.RowWriter(paths, leaves, rewards, terminated, truncated)
            self._write_in_core = writer.write

    def read(self, side: bytes) -> tuple[Sequence[int], Iterable[Any]]:
        if not side and self._read_in_core and (actions := self._read_in_core(self._all_rows)):
            return self._all_rows, actions
        rows, columns = self._read_columns(side)
        if not self.actions.nested:
            return rows, columns[0]
        return rows, [self.actions.join(each[at] for each in columns) for at in range(len(rows))]

    def write(self, rows: Sequence[int], results: Outcome) -> bytes:
        transitions, finals = results
        self.latest.update(zip(rows, transitions))  # noqa: B905
        has_infos = self._write_in_core and self._write_in_core(rows, transitions)
        if has_infos is False and not (finals or self._variable):
            return b""
        side = self._write_rows(rows, transitions) if has_infos is None else {}
        if self._variable:
            observations = [each[0] for each in transitions]
            side["leaves"] = {at: _pick(leaf, rows, observations) for at, leaf in self._variable}
        alone = not (side or finals)
        if alone and (packed := self._tables.pack(transitions)) is not None:
            return packed
        infos = [each[4] for each in transitions]
        _require_dicts(rows, infos)
        if any(infos):
            table = None if alone else tabulate(infos)
            side |= {"table": list(table)} if table else {"infos": infos}
        if finals:
            side["finals"] = finals
        return pack_side(side) if side else b""

    def _write_rows(self, rows: Sequence[int], transitions: list[Transition]) -> dict[str, Any]:
        """Returns the side message's entries for what has no slot."""
        observations, rewards, terminated, truncated, _ = zip(*transitions)  # noqa: B905
        side: dict[str, Any] = {}
        tree, slots = self.observations, self.slots
        for index, slot in enumerate(slots.observations):
            if slot is not None:
                leaf = tree.leaves[index]
                column = _pick(leaf, rows, observations) if leaf.path else observations
                self._put_leaf(leaf, rows, column, slot.rows)
        self._put_rewards(rows, rewards, side)
        _fill("terminated flag", rows, terminated, slots.terminated.rows)
        _fill("truncated flag", rows, truncated, slots.truncated.rows)
        return side

    def _put_leaf(
        self, leaf: Leaf, rows: Sequence[int], column: Sequence[Any], out: NDArray[Any]
    ) -> None:
        _stack(leaf, rows, column, out)

    def _put_rewards(self, rows: Sequence[int], rewards: Any, side: dict[str, Any]) -> None:
        if (space := self._space_of_arrays(rewards)) is not None:
            side["rewards"] = _vector_rewards(space, rows, rewards)
            rewards = side["rewards"].reshape(len(rows), -1).sum(1)  # For watchers.
        _fill("reward", rows, rewards, self.slots.rewards.rows)

    def _space_of_arrays(self, rewards: Sequence[Any]) -> Box | None:
        """None if these rewards are to travel as numbers."""
        are_arrays = self.reward_space is not None and any(np.size(each) > 1 for each in rewards)
        return self.reward_space if are_arrays else None


def _require_dicts(rows: Sequence[int], infos: Sequence[Any]) -> None:
    for row, info in zip(rows, infos, strict=True):
        if not isinstance(info, dict):
            raise UnsendableError(row, f"returned an info of {type(info).__name__}, not a dict")


def _pick(leaf: Leaf, rows: Sequence[int], observations: Sequence[Any]) -> list[Any]:
    column = []
    for row, observation in zip(rows, observations, strict=True):
        try:
            column.append(leaf.pick(observation))
        except (LookupError, TypeError):
            raise UnsendableError(row, f"returned no {leaf.name('observation')}") from None
    return column


def _stack(leaf: Leaf, rows: Sequence[int], column: Sequence[Any], out: NDArray[Any]) -> None:
    """Batch into these rows as `np.stack` would, but name whatever does not fit."""
    if out.nbytes <= _STACK_BYTES * len(out):
        try:
            stacked = np.array(column)
        except ValueError:  # Their shapes differ.
            pass
        else:
            if stacked.shape == (len(rows), *leaf.shape) and stacked.dtype == out.dtype:
                out[as_index(rows)] = stacked
                return
    for position, row in enumerate(rows):
        try:
            value = np.asarray(column[position])
            if value.shape != leaf.shape:
                raise ValueError(f"its shape is {value.shape} and not {leaf.shape}")
            out[row, ...] = value
            # NumPy would refuse int64 for uint8 outright, but SB3 takes it and grid worlds give it.
            if not (np.can_cast(value.dtype, out.dtype, "same_kind") or (out[row] == value).all()):
                raise ValueError(f"{out.dtype} cannot hold its values")
        except (OverflowError, TypeError, ValueError) as error:
            name = leaf.name("observation")
            raise UnsendableError(row, f"returned an {name} unlike its space: {error}") from error


def _vector_rewards(space: Box, rows: Sequence[int], rewards: Sequence[Any]) -> NDArray[Any]:
    """A step that is no transition has the reward 0.0, which stands for all zeros."""
    batch = np.zeros((len(rows), *space.shape), space.dtype)
    for position, (row, reward) in enumerate(zip(rows, rewards, strict=True)):
        if np.shape(reward) != space.shape and (np.ndim(reward) or reward != 0):
            what = f"a reward of shape {np.shape(reward)}, but its reward_space has {space.shape}"
            raise UnsendableError(row, f"returned {what}")
        batch[position] = reward
    return batch


def _fill(name: str, rows: Sequence[int], column: Sequence[Any], out: NDArray[Any]) -> None:
    try:
        out[as_index(rows)] = column
    except (TypeError, ValueError):
        for position, row in enumerate(rows):
            try:
                out[row] = np.asarray(column[position]).item()  # Shape (1,) is common.
            except (TypeError, ValueError) as error:
                raise UnsendableError(row, f"returned a {name} that is not one number") from error
