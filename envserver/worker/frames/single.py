"""A single environment's frames, in which every value keeps its Python type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from envserver.wire.frames.codecs import Transition, TransitionCodec, value_codec
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tree import Tree
from envserver.worker.frames.frames import Frames
from envserver.worker.frames.infos import TablePacker
from envserver.worker.frames.side_messages import pack_side, read_side


class SingleFrames(Frames[Any, Transition]):
    def __init__(self, slots: Slots, observations: Tree, actions: Tree) -> None:
        super().__init__(slots, observations, actions)
        self._get_action = value_codec(actions, slots.actions).get
        self._codec = TransitionCodec(observations, slots)
        self._put = self._codec.put
        self._tables = TablePacker()

    def read(self, side: bytes) -> tuple[Sequence[int], Any]:
        if side and "action" in (found := read_side(side)):
            return self._all_rows, found["action"]
        return self._all_rows, self._get_action()

    def write(self, rows: Sequence[int], results: Transition) -> bytes:
        self._last = results
        side = {}
        if not self._put(results):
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
        _, reward, terminated, truncated, _ = self._last
        return reward, terminated, truncated
