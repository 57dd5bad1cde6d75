"""A worker's view of a vector's frames: actions out of one, and results into the other."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver.failures import RefusedError, UnsendableError
from envserver.group import Outcome
from envserver.native import Batch
from envserver.sides import pack_side, read_side
from envserver.wire.cells import SCALAR_TAGS
from envserver.wire.layout import Slots
from envserver.wire.table import tabulate
from envserver.wire.tree import Leaf, Tree

# Up to this size, stacking rows into a temporary array is quicker than copying each in Python.
_STACK_BYTES = 4096


class VectorFrames:
    """A command for n of the rows uses the first n positions of each slot."""

    def __init__(self, slots: Slots, observations: Tree, actions: Tree) -> None:
        self._slots = slots
        self._observations = observations
        self._actions = actions
        self._all_rows = range(len(slots.rewards.rows))
        self._last_rows: Sequence[int] = ()
        self._fixed_actions = [slot.rows for slot in slots.actions if slot is not None]

    def read(self, side: bytes) -> tuple[Sequence[int], list[Any]]:
        """The rows to step, and for each leaf of the action space a column of values."""
        # They are copies, because an environment may keep its action.
        if not side and len(self._fixed_actions) == len(self._slots.actions):
            self._last_rows = self._all_rows
            return self._all_rows, [rows.copy() for rows in self._fixed_actions]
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

    def each_action(self, columns: list[Any], count: int) -> Iterable[Any]:
        if not self._actions.nested:
            only: Iterable[Any] = columns[0]
            return only
        return [self._actions.join(column[i] for column in columns) for i in range(count)]

    def write(self, rows: Sequence[int], outcome: Outcome) -> bytes:
        side: dict[str, Any] = {}
        tree, slots = self._observations, self._slots
        for index, slot in enumerate(slots.observations):
            leaf = tree.leaves[index]
            column = _pick(leaf, rows, outcome.observations) if leaf.path else outcome.observations
            if slot is None:
                side.setdefault("leaves", {})[index] = list(column)
            else:
                _stack(leaf, rows, column, slot.rows[: len(rows)])
        _fill("reward", rows, outcome.rewards, slots.rewards.rows)
        _fill("terminated flag", rows, outcome.terminated, slots.terminated.rows)
        _fill("truncated flag", rows, outcome.truncated, slots.truncated.rows)
        if {*map(type, outcome.infos)} != {dict}:
            _require_dicts(rows, outcome.infos)
        if any(outcome.infos):
            table = tabulate(outcome.infos)
            side |= {"table": list(table)} if table else {"infos": list(outcome.infos)}
        if outcome.finals:
            side["finals"] = outcome.finals
        return pack_side(side) if side else b""

    def last_step(self) -> Iterable[tuple[int, Any, Any, Any]]:
        slots = self._slots
        columns = (
            each.rows.tolist() for each in (slots.rewards, slots.terminated, slots.truncated)
        )
        return zip(self._last_rows, *columns, strict=False)

    def write_batch(self, batch: Batch) -> bytes:
        """For a native vector, whose results are batched already."""
        observations, rewards, terminated, truncated, infos = batch
        side: dict[str, Any] = {"batched_infos": infos} if infos else {}
        tree, slots = self._observations, self._slots
        for index, (slot, column) in enumerate(
            zip(slots.observations, tree.split(observations), strict=True)
        ):
            if slot is None:
                side.setdefault("leaves", {})[index] = list(column)
            elif np.shape(column) == slot.rows.shape:
                np.copyto(slot.rows, column, casting="same_kind")
            else:
                name = tree.leaves[index].name("observations")
                raise UnsendableError(
                    None, f"returned {name} of shape {np.shape(column)}, not {slot.rows.shape}"
                )
        slots.rewards.rows[:] = rewards
        if type(rewards) is np.ndarray:
            slots.rewards.tag[0] = SCALAR_TAGS.get(rewards.dtype.type, 0)
        slots.terminated.rows[:] = terminated
        slots.truncated.rows[:] = truncated
        return pack_side(side) if side else b""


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


def _require_dicts(rows: Sequence[int], infos: Sequence[Any]) -> None:
    for row, info in zip(rows, infos, strict=True):
        if not isinstance(info, dict):
            raise UnsendableError(row, f"returned an info of {type(info).__name__}, not a dict")


def _has_length(column: Any, length: int) -> bool:
    if type(column) is np.ndarray:
        return column.ndim > 0 and len(column) == length
    return type(column) is list and len(column) == length


def _pick(leaf: Leaf, rows: Sequence[int], observations: Sequence[Any]) -> list[Any]:
    column = []
    for row, observation in zip(rows, observations, strict=True):
        try:
            column.append(leaf.pick(observation))
        except (LookupError, TypeError):
            raise UnsendableError(row, f"returned no {leaf.name('observation')}") from None
    return column


def _stack(leaf: Leaf, rows: Sequence[int], column: Sequence[Any], out: NDArray[Any]) -> None:
    """Batch as `np.stack(column, out=out)` does, but name whatever does not fit."""
    if out.nbytes <= _STACK_BYTES * len(rows):
        try:
            stacked = np.array(column)
        except ValueError:  # Their shapes differ.
            pass
        else:
            if stacked.shape == out.shape and stacked.dtype == out.dtype:
                out[...] = stacked
                return
    for position, row in enumerate(rows):
        try:
            value = np.asarray(column[position])
            if value.shape != leaf.shape:
                raise ValueError(f"its shape is {value.shape} and not {leaf.shape}")
            out[position, ...] = value
            # NumPy would refuse int64 for uint8 outright, but SB3 takes it and grid worlds give it.
            if not (
                np.can_cast(value.dtype, out.dtype, "same_kind") or (out[position] == value).all()
            ):
                raise ValueError(f"{out.dtype} cannot hold its values")
        except (OverflowError, TypeError, ValueError) as error:
            name = leaf.name("observation")
            raise UnsendableError(row, f"returned an {name} unlike its space: {error}") from error


def _fill(name: str, rows: Sequence[int], column: Sequence[Any], out: NDArray[Any]) -> None:
    try:
        out[: len(rows)] = column
    except (TypeError, ValueError):
        for position, row in enumerate(rows):
            try:
                out[position] = np.asarray(column[position]).item()  # Shape (1,) is common.
            except (TypeError, ValueError) as error:
                raise UnsendableError(row, f"returned a {name} that is not one number") from error
