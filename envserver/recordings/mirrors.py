"""A client's copy of a worker's journal, which outlives the worker's server.

The worker sends *news* with each answer: `[head, kept, added]`. If `head` is not None, the journal
has been written anew, as that and the last `kept` bytes of the old one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import msgpack

from envserver.signals import raise_if_from_signal
from envserver.wire import WireError


class Mirror:
    def __init__(self) -> None:
        self._journal = bytearray()

    def take_in(self, news: bytes) -> None:
        try:
            head, kept, added = msgpack.unpackb(news)
            if head is not None:
                self._journal = bytearray(head) + self._journal[len(self._journal) - kept :]
            self._journal += added
        except (TypeError, ValueError) as error:
            raise_if_from_signal(error)
            raise WireError("a journal's news are malformed") from error

    def hold(self) -> Callable[[], bytes]:
        """What gives the journal as it is now, at any later time. It costs nothing until then."""
        return functools.partial(_start_of, self._journal, len(self._journal))


def _start_of(journal: bytearray, size: int) -> bytes:
    return bytes(journal[:size])
