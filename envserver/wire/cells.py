"""One value in a frame, exactly: what a single environment's actions and results travel in.

`put` never casts. It returns False for a value that it could not give back unchanged, and the
caller sends that value in the side message.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from envserver.wire import WireError
from envserver.wire.layout import Slot
from envserver.wire.tree import Tree

# A scalar's tag is its type's position here. Tag 0 means the NumPy type of the slot itself.
SCALAR_TYPES: tuple[Any, ...] = (
    *(None, bool, int, float, np.bool_),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
    *(np.float32, np.float64),
)
SCALAR_TAGS = {kind: tag for tag, kind in enumerate(SCALAR_TYPES) if tag}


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
        self._element: Any = slot.rows.data.cast("B").cast(dtype.char)  # type: ignore[arg-type]
        self._tag = slot.tag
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
            return self._types[self._tag[0]](self._element[0])
        except (IndexError, OverflowError, ValueError) as error:
            raise WireError(f"tag {self._tag[0]} does not suit its slot's value") from error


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
