"""A PettingZoo environment's frames. Its agents come and go, so all is in the side messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from envserver.worker.errors import RefusedError
from envserver.worker.frames.frames import Frames
from envserver.worker.frames.side_messages import pack_side, read_side
from envserver.worker.groups.multi_agent import Report


class MultiAgentFrames(Frames[Any, Report]):
    def read(self, side: bytes) -> tuple[Sequence[int], Any]:
        if not side or "action" not in (found := read_side(side)):
            raise RefusedError("a PettingZoo environment's action must be in the side message")
        return self._all_rows, found["action"]

    def write(self, rows: Sequence[int], results: Report) -> bytes:
        self._last = results
        side = dict(results)
        side["info"] = side.pop("infos")
        return pack_side(side)

    def outcome_of(self, row: int) -> tuple[Any, Any, Any]:
        """Watchers see the rewards of all agents together."""
        return [*self._last["rewards"].values()], not self._last["agents"], False
