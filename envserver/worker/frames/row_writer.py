"""The shortest way for a vector's plain results into their rows.

A worker comes from its environments with cold caches, and NumPy's conversions then take
microseconds each. The twin in envserver/core/batches.h also takes nested and scalar observations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from envserver.core import compiled
from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tree import Tree

# Writes all of each transition but its info, or returns False for results that are not plain.
RowWriter = Callable[[Sequence[Transition]], bool]

_REWARDS, _FLAGS = {float, np.float64, np.float32}, {bool, np.bool_}


def row_writer(slots: Slots, observations: Tree) -> RowWriter | None:
    if not observations.fixed:
        return None
    *leaves, rewards, terminated, truncated = slots.result_arrays()
    if compiled:
        paths = [leaf.path for leaf in observations.leaves]
        twin: RowWriter = compiled.RowWriter(paths, leaves, rewards, terminated, truncated).write
        return twin
    if observations.nested or leaves[0].ndim == 1:
        return None
    rows, dtype, shape = list(leaves[0]), leaves[0].dtype, leaves[0].shape[1:]
    reward_of, terminated_of, truncated_of = rewards.data, terminated.data, truncated.data

    def write(transitions: Sequence[Transition]) -> bool:
        for row, (observation, reward, ends, is_cut, _) in enumerate(transitions):
            if not (
                type(observation) is np.ndarray
                and observation.dtype is dtype
                and observation.shape == shape
                and type(reward) in _REWARDS
                and type(ends) in _FLAGS
                and type(is_cut) in _FLAGS
            ):
                return False
            rows[row][...] = observation
            reward_of[row], terminated_of[row], truncated_of[row] = reward, ends, is_cut
        return True

    return write
