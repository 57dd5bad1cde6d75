"""One value in a frame, exactly: what a single environment's actions and results travel in.

`put` never casts. It returns False for a value that it could not give back unchanged, and the
caller sends that value in the side message.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from envserver.wire import WireError
from envserver.wire.layout import Slot, Slots
from envserver.wire.tree import Tree

# A scalar's tag is its type's position here. Tag 0 means the NumPy type of the slot itself.
SCALAR_TYPES: tuple[Any, ...] = (
    *(None, bool, int, float, np.bool_),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
    *(np.float32, np.float64),
)
SCALAR_TAGS = {kind: tag for tag, kind in enumerate(SCALAR_TYPES) if tag}
_FLOAT, _BOOL = SCALAR_TAGS[float], SCALAR_TAGS[bool]


class Cell(Protocol):
    def put(self, value: Any) -> bool: ...

    def get(self) -> Any: ...


def cell(slot: Slot | None) -> Cell:
    if slot is None:
        return _NoCell()
    # A memoryview is three times quicker than NumPy for one element, but lacks some floats.
    if slot.rows.ndim == 1 and slot.rows.dtype.char not in "eg":
        return _ScalarCell(slot)
    return _ArrayCell(slot)


def tree_cell(tree: Tree, slots: list[Slot | None]) -> Cell:
    return _NestedCell(tree, [cell(slot) for slot in slots]) if tree.nested else cell(slots[0])


class _NoCell:
    def put(self, value: Any) -> bool:
        return False

    def get(self) -> Any:
        raise WireError("a value of variable size is missing from the side message")


class _ArrayCell:
    def __init__(self, slot: Slot) -> None:
        self._row = slot.rows[0, ...]
        self._dtype = self._row.dtype
        self._shape = self._row.shape
        self.get = self._row.copy

    def put(self, value: Any) -> bool:
        if type(value) is np.ndarray and value.shape == self._shape and value.dtype == self._dtype:
            self._row[...] = value
            return True
        return False


class _ScalarCell:
    def __init__(self, slot: Slot) -> None:
        dtype = slot.rows.dtype
        self._element = _element(slot)
        self._rows, self._tag = slot.rows, slot.tag
        self._types = (dtype.type, *SCALAR_TYPES[1:])
        self._tags = {
            kind: tag
            for tag, kind in enumerate(self._types)
            if kind is dtype.type or _may_hold(dtype, kind)
        }
        self._holds_floats = dtype.kind == "f"

    def put(self, value: Any) -> bool:
        kind = type(value)
        tag = self._tags.get(kind)
        if tag is None or (kind is int and self._holds_floats and abs(value) > 2**53):
            return False
        try:
            self._element[0] = value
        except ValueError:  # A Python int that is out of range.
            return False
        self._tag[0] = tag
        return True

    def get(self) -> Any:
        try:
            tag = self._tag[0]
            return self._types[tag](self._element[0]) if tag else self._rows[0]
        except (IndexError, OverflowError, ValueError) as error:
            raise WireError(f"tag {self._tag[0]} does not suit its slot's value") from error


def _element(slot: Slot) -> Any:
    return slot.data.cast(slot.rows.dtype.char)  # type: ignore[arg-type]


def _may_hold(dtype: np.dtype[Any], kind: type) -> bool:
    if dtype == np.float64:
        return kind in (int, float, np.float32, np.int32)
    if dtype.kind in "iu":
        return kind is int or (issubclass(kind, np.integer) and np.can_cast(kind, dtype))
    return dtype.kind == "b" and kind is bool


class _NestedCell:
    def __init__(self, tree: Tree, cells: list[Cell]) -> None:
        self._tree = tree
        self._cells = cells

    def put(self, value: Any) -> bool:
        return self._tree.rebuilds(value) and all(
            cell.put(part) for cell, part in zip(self._cells, self._tree.split(value), strict=True)
        )

    def get(self) -> Any:
        return self._tree.join([cell.get() for cell in self._cells])


class TransitionCells:
    """All that a step returns. A float and two bools, as most give, go past their cells."""

    _NAMES = ("observation", "reward", "terminated", "truncated")

    def __init__(self, observations: Tree, slots: Slots) -> None:
        scalars = (slots.rewards, slots.terminated, slots.truncated)
        self._cells = [tree_cell(observations, slots.observations), *map(cell, scalars)]
        self._put_observation, self._get_observation = self._cells[0].put, self._cells[0].get
        self._reward, self._terminated, self._truncated = map(_element, scalars)
        self._tags = [each.tag for each in scalars]

    def put(self, transition: tuple[Any, ...]) -> dict[str, Any]:
        """Returns the side message."""
        observation, reward, terminated, truncated, info = transition
        side = {} if type(info) is dict and not info else {"info": info}
        if not self._put_observation(observation):
            side["observation"] = observation
        if type(reward) is float and type(terminated) is type(truncated) is bool:
            self._reward[0], self._terminated[0], self._truncated[0] = reward, terminated, truncated
            first, second, third = self._tags
            first[0], second[0], third[0] = _FLOAT, _BOOL, _BOOL
            return side
        for index in (1, 2, 3):
            if not self._cells[index].put(transition[index]):
                side[self._NAMES[index]] = transition[index]
        return side

    def get(self, side: dict[str, Any] | None) -> tuple[Any, Any, Any, Any, Any]:
        first, second, third = self._tags
        if side is None and first[0] == _FLOAT and second[0] == third[0] == _BOOL:
            observation = self._get_observation()
            return observation, self._reward[0], self._terminated[0], self._truncated[0], {}
        side = side or {}
        named = zip(self._NAMES, self._cells, strict=True)
        observation, reward, terminated, truncated = [
            side[name] if name in side else cell.get() for name, cell in named
        ]
        return observation, reward, terminated, truncated, side.get("info", {})
