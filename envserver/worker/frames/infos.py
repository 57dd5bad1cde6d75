"""Infos as a side message that holds just a table, when all are the same few numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from envserver.wire.encoding import values
from envserver.wire.encoding.info_table import table_codec, tabulate
from envserver.wire.frames.codecs import Transition


class TablePacker:
    """The core packs a table of the last one's form, which the next one nearly always has."""

    def __init__(self) -> None:
        self._codec: Any = None

    def pack(self, transitions: Sequence[Transition]) -> bytes | None:
        """An empty message for empty infos, and None for infos that make no table."""
        side: bytes | None = self._codec and self._codec.pack(transitions)
        if side:
            return side
        for transition in transitions:
            if type(info := transition[4]) is not dict or info:
                break
        else:
            return b""
        if not (table := tabulate([each[4] for each in transitions])):
            return None
        self._codec = table_codec(table, len(transitions))
        return values.pack({"table": [*table]})
