"""Says where a value leaves its space, or differs from another."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from envserver.wire.frames.tree import Leaf, Tree


def outside(observation: Any, space: Space[Any]) -> str | None:
    for leaf in Tree(space).leaves:
        try:
            value = leaf.pick(observation)
        except (LookupError, TypeError):
            return f"there is no {leaf.name('observation')}"
        if not leaf.space.contains(value):
            return _why_outside(leaf, value)
    return None


def _why_outside(leaf: Leaf, value: Any) -> str:
    name, space = leaf.name("observation"), leaf.space
    if isinstance(space, spaces.Box) and (array := np.asarray(value)).dtype.kind in "biuf":
        if array.shape != space.shape:
            return f"{name} has the shape {array.shape}, but its space has {space.shape}"
        if len(faults := np.argwhere(~((space.low <= array) & (array <= space.high)))):
            at = (*faults[0].tolist(),)
            return f"{name}{_index(at)} is {array[at]}, outside [{space.low[at]}, {space.high[at]}]"
        return f"{name} is of {array.dtype}, but its space is of {space.dtype}"
    return f"{name} is {value!r:.80}, which is not in {space}"


def difference(name: str, first: Any, second: Any) -> str | None:
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        parts = [(f"{name}[{key!r}]", first[key], second[key]) for key in first]
    elif isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        parts = [
            (f"{name}[{at}]", *pair) for at, pair in enumerate(zip(first, second, strict=True))
        ]
    elif np.shape(first) != np.shape(second):
        return f"{name} has the shape {np.shape(first)} once and {np.shape(second)} the other time"
    else:
        one, other = np.asarray(first), np.asarray(second)
        for at in map(
            tuple, np.argwhere((one != other) & ((one == one) | (other == other))).tolist()
        ):
            return f"{name}{_index(at)} is {one[at]} once and {other[at]} the other time"
        return None
    return next(filter(None, (difference(*part) for part in parts)), None)


def _index(at: tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, at))}]" if at else ""
