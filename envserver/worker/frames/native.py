"""A native vector's frames. Its actions and results are batches already."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from envserver.core import compiled
from envserver.wire.frames.codecs import SCALAR_TAGS, Transition
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tree import Tree
from envserver.worker.errors import UnsendableError
from envserver.worker.frames.batched import BatchedFrames
from envserver.worker.frames.side_messages import pack_side


class NativeFrames(BatchedFrames[Any, Transition]):
    def __init__(self, slots: Slots, observations: Tree, actions: Tree, lock_step: bool) -> None:
        super().__init__(slots, observations, actions, lock_step)
        if compiled and observations.fixed and not observations.nested:
            writer = compiled.BatchWriter(slots.result_arrays(), slots.rewards.tag, SCALAR_TAGS)
            self.write_plain = writer.write

    def read(self, side: bytes) -> tuple[Sequence[int], Any]:
        rows, columns = self._read_columns(side)
        return rows, self._actions.join(columns) if self._actions.nested else columns[0]

    def write(self, rows: Sequence[int], results: Transition) -> bytes:
        *_, infos = results
        side: dict[str, Any] = {"batched_infos": infos} if infos else {}
        if not (self.write_plain and self.write_plain(results)):
            self._write_batches(rows, results, side)
        return pack_side(side) if side else b""

    def _write_batches(
        self, rows: Sequence[int], results: Transition, side: dict[str, Any]
    ) -> None:
        observations, rewards, terminated, truncated, _ = results
        slots = self._slots
        self._write_observations(observations, side)
        slots.terminated.rows[:] = terminated
        slots.truncated.rows[:] = truncated
        if self.reward_space is not None and np.ndim(rewards) > 1:
            side["rewards"] = np.asarray(rewards)
            rewards = side["rewards"].reshape(len(rows), -1).sum(1)  # For watchers.
        slots.rewards.rows[...] = rewards
        if type(rewards) is np.ndarray:
            slots.rewards.tag[0] = SCALAR_TAGS.get(rewards.dtype.type, SCALAR_TAGS[np.float64])

    def _write_observations(self, observations: Any, side: dict[str, Any]) -> None:
        tree = self._observations
        for index, (slot, column) in enumerate(
            zip(self._slots.observations, tree.split(observations), strict=True)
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
