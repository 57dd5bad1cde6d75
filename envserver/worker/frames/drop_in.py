"""The frames of the drop-in vectors, which take every result that their originals take."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.tags import SCALAR_TAGS
from envserver.wire.frames.tree import Leaf
from envserver.worker.errors import UnsendableError
from envserver.worker.frames.vector import VectorFrames
from envserver.worker.groups.state import NO_REWARD
from envserver.worker.groups.vector import Outcome

_REWARD_TAGS = {kind: SCALAR_TAGS[kind] for kind in (float, int, np.float32, np.float64)}


class GymnasiumFrames(VectorFrames):
    """An observation may have any shape of the right size, and a reward any shape at all."""

    def _put_leaf(
        self, leaf: Leaf, rows: Sequence[int], column: Sequence[Any], out: NDArray[Any]
    ) -> None:
        with contextlib.suppress(ValueError, TypeError, RuntimeError):  # The next line names it.
            column = [np.asarray(each).reshape(leaf.shape) for each in column]
        super()._put_leaf(leaf, rows, column, out)

    def _space_of_arrays(self, rewards: Sequence[Any]) -> Box | None:
        shape = next(filter(None, map(np.shape, rewards)), None)
        return Box(-math.inf, math.inf, shape, np.float64) if shape else None


class Sb3Frames(VectorFrames):
    """SB3 casts nothing. So a reward has a tag, and what the frame would change goes beside it."""

    def write(self, rows: Sequence[int], results: Outcome) -> bytes:
        tags = self.slots.rewards.tags
        for row, transition in zip(rows, results[0]):  # noqa: B905
            if transition[1] is not NO_REWARD:  # A restart keeps the type that rewards have had.
                tags[row] = _REWARD_TAGS.get(type(transition[1]), 0)
        return super().write(rows, results)

    def _write_rows(self, rows: Sequence[int], transitions: list[Transition]) -> dict[str, Any]:
        self._as_given: dict[Any, Any] = {}  # By a leaf's path, or by a name.
        side = super()._write_rows(rows, transitions)
        if any(type(flag) not in (bool, np.bool_) for each in transitions for flag in each[2:4]):
            self._as_given["dones"] = [each[2] or each[3] for each in transitions]
        return side | {"as_given": self._as_given} if self._as_given else side

    def _put_leaf(
        self, leaf: Leaf, rows: Sequence[int], column: Sequence[Any], out: NDArray[Any]
    ) -> None:
        arrays = [*map(np.asarray, column)]
        if any(each.dtype != leaf.dtype or each.shape != leaf.shape for each in arrays):
            self._as_given[leaf.path] = arrays
        with contextlib.suppress(UnsendableError):  # A restart reports what the frame has.
            super()._put_leaf(leaf, rows, arrays, out)

    def _put_rewards(self, rows: Sequence[int], rewards: Any, side: dict[str, Any]) -> None:
        if not {*map(type, rewards)} <= _REWARD_TAGS.keys():
            self._as_given["rewards"] = list(rewards)
        with contextlib.suppress(UnsendableError):
            super()._put_rewards(rows, rewards, {})
