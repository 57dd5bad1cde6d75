"""A single environment's frames, in which every value keeps its Python type."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from envserver.wire.frames.codecs import Transition, TransitionCodec, quickest_codec
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tree import Tree
from envserver.worker.frames.frames import Frames
from envserver.worker.frames.infos import TablePacker
from envserver.worker.frames.side_messages import pack_side, read_side


class SingleFrames(Frames[Any, Transition]):
    def __init__(self, slots: Slots, observations: Tree, actions: Tree, lock_step: bool) -> None:
        super().__init__(slots, observations, actions, lock_step)
        self.get_action = quickest_codec(actions, slots.actions).get
        self._codec = TransitionCodec(observations, slots)
        self.put = self._codec.put
        self._tables = TablePacker()

    def read(self, side: bytes) -> tuple[Sequence[int], Any]:
        if side and "action" in (found := read_side(side)):
            return self._all_rows, found["action"]
        return self._all_rows, self.get_action()

    def write(self, rows: Sequence[int], results: Transition) -> bytes:
        self.last = results
        side = {}
        if not self.put(results):
            side = self._codec.put_what_fits(results)
        elif type(info := results[4]) is dict and not info:
            return b""
        elif self._lock_step and (table := self._tables.pack([results])):
            return table
        *_, info = results
        if type(info) is not dict or info:
            side["info"] = info
        return pack_side(side) if side else b""

    def last_step(self) -> Iterable[tuple[int, Any, Any, Any]]:
        _, reward, terminated, truncated, _ = self.last
        return [(0, reward, terminated, truncated)]
