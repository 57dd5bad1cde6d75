"""The steps of a sequence so far, kept in the link's spill file so that they outlive a crash."""

from __future__ import annotations

import os
from collections.abc import Iterable

import msgpack

from envserver.link.block import SAVED_TAPE, SEQUENCE_STEP, SPILL_BYTES
from envserver.link.ends import Link
from envserver.link.kernel import kernel
from envserver.wire import envserver_pb2 as pb

_ONE_RECORD = 2**32
_KEPT_BYTES = 2**20  # Pages up to here are worth keeping for the next sequence.


def pack_tape(count: int, records: Iterable[bytes]) -> bytes:
    """Of records that are packed already."""
    return b"".join([msgpack.Packer().pack_array_header(count), *records])


class SavedTape:
    """One worker's. Its place in the file is after those of all mailboxes."""

    def __init__(self, link: Link, worker: int) -> None:
        self._words, self._spill = link.words(worker), link.descriptors[1]
        self._start = (2 * link.workers + worker) * SPILL_BYTES

    def append(self, record: bytes) -> None:
        saved = self._words[SAVED_TAPE]
        if os.pwrite(self._spill, record, self._start + saved % _ONE_RECORD) != len(record):
            raise OSError("there is no memory left to save a sequence's steps in")
        self._words[SAVED_TAPE] = saved + _ONE_RECORD + len(record)

    def add_to(self, failure: pb.Failure) -> None:
        """If a sequence was under way. That is over afterwards."""
        if step := self._words[SEQUENCE_STEP]:
            failure.step = step - 1
            count, size = divmod(self._words[SAVED_TAPE], _ONE_RECORD)
            if count and size < SPILL_BYTES:
                failure.tape = pack_tape(count, [os.pread(self._spill, size, self._start)])
            self.clear()

    def clear(self) -> None:
        if self._words[SAVED_TAPE] % _ONE_RECORD > _KEPT_BYTES:
            kernel.release(self._spill, self._start, SPILL_BYTES)
        self._words[SEQUENCE_STEP] = self._words[SAVED_TAPE] = 0
