"""The frames of a library's vector, which reads and writes its rows by itself."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tags import SCALAR_TAGS
from envserver.wire.frames.tree import Tree
from envserver.worker.frames.side_messages import pack_side
from envserver.worker.frames.vector import VectorFrames
from envserver.worker.groups.library import ActionsInFrame
from envserver.worker.simulators.batch import Batch


class LibraryFrames(VectorFrames):
    read_values = VectorFrames.read

    def __init__(self, slots: Slots, observations: Tree, actions: Tree) -> None:
        super().__init__(slots, observations, actions)
        self._in_frame = self._all_rows, ActionsInFrame(self)

    def read(self, side: bytes) -> tuple[Sequence[int], Iterable[Any]]:
        return self.read_values(side) if side else self._in_frame

    def observation_of(self, row: int) -> Any:
        return self.observations.join(column[row].copy() for column in self.observed())

    def write(self, rows: Sequence[int], results: Any) -> bytes:
        batch, finals = results
        if type(batch) is not Batch:
            return super().write(rows, results)
        if not ((names := batch.info_names) or finals):
            return b""
        side: dict[str, Any] = {"finals": finals} if finals else {}
        if names:
            side["table"] = [names, bytes([SCALAR_TAGS[float]]) * len(names), batch.infos.tobytes()]
        return pack_side(side)
