"""A vector's infos as one packed table, for the common case of the same few numbers from each.

MuJoCo and Atari infos are like this. Sent one NumPy scalar at a time and batched one key at a time,
they cost a good part of a cheap simulator's step.
"""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envserver.core import compiled
from envserver.wire import WireError
from envserver.wire.encoding import values
from envserver.wire.frames.tags import SCALAR_TAGS, SCALAR_TYPES

# Gymnasium batches np.bool_ as objects, so it has no column.
_TAGS = {kind: tag for kind, tag in SCALAR_TAGS.items() if kind is not np.bool_}
_CODES = {"b1": "?", "f4": "f", "f8": "d"}
_CODES |= {f"i{2**n}": "bhiq"[n] for n in range(4)} | {f"u{2**n}": "BHIQ"[n] for n in range(4)}


class Table(NamedTuple):
    keys: list[str]
    tags: bytes  # The type of each key's values.
    data: bytes  # Row after row, little-endian and unpadded.

    def columns(self) -> dict[str, NDArray[Any]]:
        records = np.frombuffer(self.data, _record(self.tags))
        names: Any = records.dtype.names
        return {key: records[name].copy() for key, name in zip(self.keys, names, strict=True)}

    def infos(self) -> list[dict[str, Any]]:
        kinds = [SCALAR_TYPES[tag] for tag in self.tags]
        return [
            {key: kind(value) for key, kind, value in zip(self.keys, kinds, row, strict=True)}
            for row in _row(self.tags).iter_unpack(self.data)
        ]


def table_codec(table: Table, rows: int) -> Any:
    """The core's packer and reader of side messages that hold just a table of this form, if any."""
    return compiled and _table_codec((*table.keys,), table.tags, rows)


@functools.lru_cache(maxsize=64)
def _table_codec(keys: tuple[str, ...], tags: bytes, rows: int) -> Any:
    size = rows * _row(tags).size
    prefix = values.pack({"table": [list(keys), tags, bytes(size)]})[:-size]
    return compiled.TableCodec([*keys], [SCALAR_TYPES[tag] for tag in tags], prefix, rows)


def read_table(packed: Any, count: int) -> Table:
    """A side message's `table` of `count` rows, or WireError."""
    match packed:
        case [list(keys), bytes(tags), bytes(data)] if (
            tags
            and len(keys) == len(tags)
            and all(type(key) is str for key in keys)
            and {*tags} <= {*_TAGS.values()}
            and len(data) == count * _row(tags).size
        ):
            return Table(keys, tags, data)
    raise WireError("a table of infos is malformed")


def tabulate(infos: Sequence[Any]) -> Table | None:
    """The infos as a table, if all have the same keys with numbers of the same types."""
    if {*map(type, infos)} != {dict} or not _TAGS.keys() >= {*map(type, infos[0].values())}:
        return None
    count, width = len(infos), len(infos[0])
    keys = (*itertools.chain(*infos),)
    numbers = [number for info in infos for number in info.values()]
    kinds = (*map(type, numbers),)
    tags = _tags(keys[:width], kinds[:width])
    if not tags or keys != keys[:width] * count or kinds != kinds[:width] * count:
        return None
    try:
        return Table([*keys[:width]], tags, _row(tags * count).pack(*numbers))
    except struct.error:  # A Python int past 64 bits.
        return None


@functools.lru_cache(maxsize=256)
def _tags(keys: tuple[Any, ...], kinds: tuple[type, ...]) -> bytes:
    # Gymnasium gives "final_obs" and the names of masks a meaning of their own.
    ordinary = all(type(key) is str and key != "final_obs" and key[:1] != "_" for key in keys)
    return bytes(map(_TAGS.__getitem__, kinds)) if ordinary and _TAGS.keys() >= {*kinds} else b""


@functools.lru_cache(maxsize=256)
def _record(tags: bytes) -> np.dtype[Any]:
    return np.dtype([("", SCALAR_TYPES[tag]) for tag in tags])


@functools.lru_cache(maxsize=256)
def _row(tags: bytes) -> struct.Struct:
    return struct.Struct("<" + "".join(_CODES[np.dtype(SCALAR_TYPES[t]).str[1:]] for t in tags))
