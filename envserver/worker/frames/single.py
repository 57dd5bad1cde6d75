"""A single environment's frames, in which every value keeps its Python type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from envserver.wire.frames.codecs import Transition, TransitionCodec, value_codec
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tree import Tree
from envserver.worker import packing
from envserver.worker.errors import RefusedError
from envserver.worker.frames.frames import Frames
from envserver.worker.frames.infos import TablePacker
from envserver.worker.frames.side_messages import pack_side, read_side


class SingleFrames(Frames[Any, Transition]):
    def __init__(self, slots: Slots, observations: Tree, actions: Tree) -> None:
        super().__init__(slots, observations, actions)
        codec = value_codec(actions, slots.actions)
        self._put_action, self._get_action = codec.put, codec.get
        self._codec = TransitionCodec(observations, slots)
        self._put = self._codec.put
        self._tables = TablePacker()

    def read(self, side: bytes) -> tuple[Sequence[int], Any]:
        if side and "action" in (found := read_side(side)):
            return self._all_rows, found["action"]
        return self._all_rows, self._get_action()

    def write(self, rows: Sequence[int], results: Transition) -> bytes:
        self.latest[0] = results
        side = {}
        self.holds_results = self._put(results)
        if not self.holds_results:
            side = self._codec.put_what_fits(results)
        elif type(info := results[4]) is dict and not info:
            return b""
        elif self.may_tabulate and (table := self._tables.pack([results])):
            return table
        *_, info = results
        if type(info) is not dict or info:
            side["info"] = info
        return pack_side(side) if side else b""

    def outcome_of(self, row: int) -> tuple[Any, Any, Any]:
        _, reward, terminated, truncated, _ = self.latest[0]
        return reward, terminated, truncated

    def observed(self) -> list[Any]:
        if not self.latest:
            raise RefusedError("the environment has not been reset yet; reset it before a rollout")
        observation = self.latest[0][0]
        return [leaf.stack([leaf.pick(observation)]) for leaf in self.observations.leaves]

    def side_for(self, columns: list[Any]) -> bytes:
        action = self.actions.join(column[0] for column in columns)
        return b"" if self._put_action(action) else packing.pack({"action": action})
