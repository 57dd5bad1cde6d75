"""Infos as a side message that holds just a table, when all are the same few numbers."""

from __future__ import annotations

from collections.abc import Sequence

from envserver.wire.encoding.info_table import TableCodec, table_codec, tabulate
from envserver.wire.frames.codecs import Transition


class TablePacker:
    """Remembers the last table's form, which the next one nearly always has too."""

    def __init__(self) -> None:
        self.codec: TableCodec | None = None

    def pack(self, transitions: Sequence[Transition]) -> bytes | None:
        """An empty message for empty infos, and None for infos that make no table."""
        if self.codec and (side := self.codec.pack(transitions)):
            return side
        for transition in transitions:
            if type(info := transition[4]) is not dict or info:
                break
        else:
            return b""
        if not (table := tabulate([each[4] for each in transitions])):
            return None
        self.codec = table_codec(table, [len(transitions)])
        return self.codec.pack(transitions)
