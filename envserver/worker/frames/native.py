"""A native vector's frames. Its actions and results are batches already."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.tags import SCALAR_TAGS
from envserver.wire.frames.tree import Leaf
from envserver.worker.errors import UnsendableError
from envserver.worker.frames.batched import BatchedFrames
from envserver.worker.frames.side_messages import pack_side


class NativeFrames(BatchedFrames[Any, Transition]):
    def read(self, side: bytes) -> tuple[Sequence[int], Any]:
        rows, columns = self._read_columns(side)
        return rows, self.actions.join(columns) if self.actions.nested else columns[0]

    def write(self, rows: Sequence[int], results: Transition) -> bytes:
        observations, rewards, terminated, truncated, infos = self.latest[0] = results
        side: dict[str, Any] = {"batched_infos": infos} if infos else {}
        slots = self.slots
        self._write_observations(observations, side)
        slots.terminated.rows[:] = terminated
        slots.truncated.rows[:] = truncated
        if self.reward_space is not None and np.ndim(rewards) > 1:
            side["rewards"] = np.asarray(rewards)
            rewards = side["rewards"].reshape(len(rows), -1).sum(1)  # For watchers.
        slots.rewards.rows[...] = rewards
        if type(rewards) is np.ndarray:
            slots.rewards.tags[0] = SCALAR_TAGS.get(rewards.dtype.type, SCALAR_TAGS[np.float64])
        return pack_side(side) if side else b""

    def _observed_without_slot(self, leaf: Leaf) -> Sequence[Any]:
        if self.latest:
            return tuple(leaf.pick(self.latest[0][0]))
        return super()._observed_without_slot(leaf)

    def info_value(self, row: int, key: str) -> Any:
        column, flags = super().info_value(0, key), super().info_value(0, f"_{key}")
        return None if column is None or (flags is not None and not flags[row]) else column[row]

    def _write_observations(self, observations: Any, side: dict[str, Any]) -> None:
        tree = self.observations
        for index, (slot, column) in enumerate(
            zip(self.slots.observations, tree.split(observations), strict=True)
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
