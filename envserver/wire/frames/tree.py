"""A nested space as a flat list of leaves, and its values taken apart and put together to match."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

_FIXED_SIZE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class Leaf:
    path: tuple[Any, ...]
    space: Space[Any]

    @functools.cached_property
    def dtype(self) -> np.dtype[Any] | None:
        """None if the leaf's values vary in size."""
        return np.dtype(self.space.dtype) if isinstance(self.space, _FIXED_SIZE) else None

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return (self.space.shape or ()) if isinstance(self.space, _FIXED_SIZE) else ()

    def name(self, root: str) -> str:
        """How a user would write it: `observation['arm'][0]`."""
        return root + "".join(f"[{key!r}]" for key in self.path)

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value

    def stack(self, values: Iterable[Any]) -> Any:
        """Its values as a batch, without a cast. Those of variable size make a tuple."""
        return tuple(values) if self.dtype is None else np.array([*values])


class Tree:
    """The leaves of a space, depth first. Works on one value and on a batch alike."""

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.leaves = list(_leaves(space, ()))
        self.nested = isinstance(space, spaces.Dict | spaces.Tuple)
        self.fixed = all(leaf.dtype is not None for leaf in self.leaves)  # Each has a slot.

    def split(self, value: Any) -> list[Any]:
        return [leaf.pick(value) for leaf in self.leaves] if self.nested else [value]

    def join(self, parts: Iterable[Any]) -> Any:
        return _join(self.space, iter(parts))

    def rebuilds(self, value: Any) -> bool:
        """Whether `join(split(value))` has the very containers, keys and order of `value`."""
        return _rebuilds(self.space, value)


def _leaves(space: Space[Any], path: tuple[Any, ...]) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key, child in space.spaces.items():
            yield from _leaves(child, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space.spaces):
            yield from _leaves(child, (*path, index))
    else:
        yield Leaf(path, space)


def _join(space: Space[Any], parts: Iterator[Any]) -> Any:
    if isinstance(space, _FIXED_SIZE):  # The common case, ahead of two slow abstract-class checks.
        return next(parts)
    if isinstance(space, spaces.Dict):
        return {key: _join(child, parts) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple([_join(child, parts) for child in space.spaces])
    return next(parts)


def _rebuilds(space: Space[Any], value: Any) -> bool:
    if isinstance(space, spaces.Dict):
        return (
            type(value) is dict
            and list(value) == list(space.spaces)
            and all(map(_rebuilds, space.spaces.values(), value.values()))
        )
    if isinstance(space, spaces.Tuple):
        return (
            type(value) is tuple
            and len(value) == len(space.spaces)
            and all(map(_rebuilds, space.spaces, value))
        )
    return True
