"""The digest of a result: its observation's checksum, its reward and its two flags.

A reset's has only the checksum. A step's lacks it where a reset at once replaced the observation.
Infos are left out, because they often hold times.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable

import numpy as np

from envserver.core import compiled

OUTCOME = struct.Struct("<d??")
CHECKSUM_BYTES = 4

_FOLD_BYTES = 2048
_FOLD_WORDS = 61  # A prime, so that the rows of an image do not line up.


def _fold(data: bytes | memoryview) -> bytes:
    """The sums of its words in rows, and then the rest. Adding is much quicker than a CRC."""
    count = len(data) // (8 * _FOLD_WORDS) * _FOLD_WORDS
    words = np.frombuffer(data, "<u8", count).reshape(-1, _FOLD_WORDS)
    return b"".join((np.add.reduce(words).data, data[8 * count :]))


_fold_in_use = compiled.Folder(_FOLD_WORDS).fold if compiled else _fold


def checksum(leaves: Iterable[bytes | memoryview]) -> bytes:
    crc = 0
    for data in leaves:
        crc = zlib.crc32(_fold_in_use(data) if len(data) > _FOLD_BYTES else data, crc)
    return crc.to_bytes(CHECKSUM_BYTES, "little")


def ends_episode(digest: bytes) -> bool:
    """Of a step's."""
    return any(digest[-2:])


def difference(recorded: bytes, found: bytes, is_reset: bool) -> str | None:
    """`found` is a whole digest."""
    if len(recorded) != OUTCOME.size and recorded[:CHECKSUM_BYTES] != found[:CHECKSUM_BYTES]:
        return "another observation"
    if is_reset or found.endswith(recorded):
        return None
    if len(recorded) < OUTCOME.size:
        return "another result"
    before, now = (OUTCOME.unpack(each[-OUTCOME.size :]) for each in (recorded, found))
    if before[1:] != now[1:]:
        return f"terminated and truncated as {now[1:]}, and not {before[1:]}"
    return f"the reward {now[0]!r}, and not {before[0]!r}"
