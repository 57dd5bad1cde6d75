"""Action masks: where a task offers them, and how they are read and checked.

A mask has a flag for each choice. Those of a MultiDiscrete space's elements lie end to end.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from envserver.policy.errors import RunError
from envserver.policy.spaces import Input

KEY, METHOD = "action_mask", "action_masks"

Flags = NDArray[np.bool_]
Source = Literal["observation", "info", "method"]
SOURCES = {
    "observation": f"observation[{KEY!r}]",
    "info": f"info[{KEY!r}]",
    "method": f"{METHOD}()",
}


def mask_inputs(inputs: list[Input]) -> list[Input]:
    """The leaves of the observation that hold its mask, if it has one."""
    return [each for each in inputs if each.path[:1] == [KEY]]


def observed_masks(inputs: list[Input], leaves: list[Any], count: int) -> Any:
    """`leaves` are those of a batch of observations that hold their masks."""
    own = [leaf for each, leaf in zip(inputs, leaves, strict=True) if each.path[:1] == [KEY]]
    return np.concatenate([np.reshape(leaf, (count, -1)) for leaf in own], 1)


def own_answer(answer: Any, env: int, num_envs: int, width: int) -> Any:
    """A native vector gives each environment the answer for all."""
    is_for_all = isinstance(answer, np.ndarray) and answer.size == num_envs * width
    return answer.reshape(num_envs, width)[env] if is_for_all else answer


def read_masks(given: Any, counts: list[int], whose: Callable[[int], str]) -> Flags:
    """From one mask for each row, in any nesting of arrays, lists and tuples."""
    width = sum(counts)
    is_table = isinstance(given, np.ndarray) and given.dtype != object
    rows = given.reshape(len(given), -1) if is_table else [_flatten(each) for each in given]
    for at, row in enumerate(rows[:1] if is_table else rows):
        if row.dtype.kind not in "biuf":
            raise RunError(f"{whose(at)} is missing, or is not made of bools or numbers")
        if len(row) != width:
            raise RunError(f"{whose(at)} has {len(row)} flags, but there are {width} choices")
    table = np.asarray(rows)
    masks: Flags = table == 1
    if table.dtype != np.bool_ and (odd := ~masks & (table != 0)).any():
        at = int(odd.any(1).argmax())
        raise RunError(f"{whose(at)} holds {table[odd][0]}; use 1 to allow an action and 0 not to")
    allowed = np.logical_or.reduceat(masks, np.cumsum([0, *counts[:-1]]), 1)
    if not allowed.all():
        at, element = np.argwhere(~allowed)[0].tolist()
        what = f"no choice for element {element} of the action" if len(counts) > 1 else "no action"
        raise RunError(f"{whose(at)} allows {what}, though its episode has not ended")
    return masks


def _flatten(mask: Any) -> Any:
    if isinstance(mask, list | tuple) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_flatten(part) for part in mask])
    return np.ravel(mask)
