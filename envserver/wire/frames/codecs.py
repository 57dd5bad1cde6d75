"""One value in a frame, exactly: what a single environment's actions and results travel in.

`put` never casts. It returns False for a value that it could not give back unchanged, and the
caller sends that value in the side message.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from envserver.core import compiled
from envserver.wire import WireError
from envserver.wire.frames.layout import Slot, Slots
from envserver.wire.frames.tags import SCALAR_TAGS, SCALAR_TYPES
from envserver.wire.frames.tree import Tree

Transition = tuple[Any, Any, Any, Any, Any]  # What `step` returns.


class Codec(Protocol):
    def put(self, value: Any) -> bool: ...

    def get(self) -> Any: ...


def codec(slot: Slot | None) -> Codec:
    if slot is None:
        return _NoSlot()
    # A memoryview is three times quicker than NumPy for one element, but lacks some floats.
    if slot.rows.ndim == 1 and slot.rows.dtype.char not in "eg":
        return _ScalarCodec(slot)
    return _ArrayCodec(slot)


def tree_codec(tree: Tree, slots: list[Slot | None]) -> Codec:
    return _NestedCodec(tree, [codec(slot) for slot in slots]) if tree.nested else codec(slots[0])


class _NoSlot:
    def put(self, value: Any) -> bool:
        return False

    def get(self) -> Any:
        raise WireError("a value of variable size is missing from the side message")


class _ArrayCodec:
    def __init__(self, slot: Slot) -> None:
        self._row = slot.rows[0, ...]
        self._dtype = self._row.dtype
        self._shape = self._row.shape
        self.get = self._row.copy
        self.core_slot = slot if self._shape else None

    def put(self, value: Any) -> bool:
        if type(value) is np.ndarray and value.shape == self._shape and value.dtype == self._dtype:
            self._row[...] = value
            return True
        return False


class _ScalarCodec:
    def __init__(self, slot: Slot) -> None:
        dtype = slot.rows.dtype
        self._element: Any = slot.data.cast(dtype.char)  # type: ignore[arg-type]
        self.core_slot = slot
        self._rows, self._tag = slot.rows, slot.tags
        self._types = (dtype.type, *SCALAR_TYPES[1:])
        self._tags = tags_for(dtype)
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


def tags_for(dtype: np.dtype[Any]) -> dict[type, int]:
    """The types whose values can travel in a slot of this dtype, and come back unchanged."""
    return {kind: tag for kind, tag in SCALAR_TAGS.items() if _may_hold(dtype, kind)} | {
        dtype.type: 0
    }


def _may_hold(dtype: np.dtype[Any], kind: type) -> bool:
    if dtype == np.float64:
        return kind in (int, float, np.float32, np.int32)
    if dtype.kind in "iu":
        return kind is int or (issubclass(kind, np.integer) and np.can_cast(kind, dtype))
    return dtype.kind == "b" and kind is bool


class _NestedCodec:
    def __init__(self, tree: Tree, codecs: list[Codec]) -> None:
        self._tree = tree
        self._codecs = codecs

    def put(self, value: Any) -> bool:
        return self._tree.rebuilds(value) and all(
            codec.put(part)
            for codec, part in zip(self._codecs, self._tree.split(value), strict=True)
        )

    def get(self) -> Any:
        return self._tree.join([codec.get() for codec in self._codecs])


def value_codec(tree: Tree, slots: list[Slot | None]) -> Codec:
    """As `tree_codec`, with the compiled core in front where there is one."""
    in_python = tree_codec(tree, slots)
    found: Codec = compiled.ValueCodec(*_for_core(in_python)) if compiled else in_python
    return found


def _for_core(in_python: Codec) -> tuple[Codec, Slot | None]:
    return in_python, getattr(in_python, "core_slot", None)


class TransitionCodec:
    """All that a step returns. Only the info, and values that fit no slot, need a side message."""

    _NAMES = ("observation", "reward", "terminated", "truncated")

    def __init__(self, observations: Tree, slots: Slots) -> None:
        scalars = (slots.rewards, slots.terminated, slots.truncated)
        self._codecs = [tree_codec(observations, slots.observations), *map(codec, scalars)]
        twin = compiled and compiled.TransitionCodec([*map(_for_core, self._codecs)])
        # Whether all but the info went into the frame.
        self.put: Callable[[Any], bool] = twin.put if twin else self._put
        # The frame's values, and then the info that it is given.
        self.get: Callable[[Any], Transition] = twin.get if twin else self._get

    def _put(self, transition: Any) -> bool:
        return not self.put_what_fits(transition)

    def _get(self, info: Any) -> Transition:
        return self.get_with({"info": info})

    def put_what_fits(self, transition: Any) -> dict[str, Any]:
        """Returns the rest, but for the info, as entries of a side message."""
        observation, reward, terminated, truncated, _ = transition
        values = (observation, reward, terminated, truncated)
        named = zip(self._NAMES, self._codecs, values, strict=True)
        return {name: value for name, each, value in named if not each.put(value)}

    def get_with(self, side: dict[str, Any]) -> Transition:
        named = zip(self._NAMES, self._codecs, strict=True)
        observation, reward, terminated, truncated = [
            side[name] if name in side else each.get() for name, each in named
        ]
        return observation, reward, terminated, truncated, side.get("info", {})
