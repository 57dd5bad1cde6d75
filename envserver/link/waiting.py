"""Sleeping until any one of several links, streams or sockets has something to read."""

from __future__ import annotations

import contextlib
import select
import socket
from collections.abc import Iterable
from time import monotonic
from typing import Protocol


class Source(Protocol):
    def fileno(self) -> int: ...

    def drain(self) -> None:
        """Read what has arrived, without waiting."""


class Sources:
    """Some that are waited for together. Making this costs more than a wait, so keep it."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._drains = {each.fileno(): each.drain for each in sources}
        self._poll = _poller(self._drains).poll

    def read_any(self, deadline: float) -> None:
        """Drain those that are readable, as soon as one is. It may return early."""
        for descriptor, _ in self._poll(_milliseconds_until(deadline)):
            self._drains[descriptor]()


def readable(descriptors: Iterable[int], deadline: float) -> list[tuple[int, int]]:
    return _poller(descriptors).poll(_milliseconds_until(deadline))


def _poller(descriptors: Iterable[int]) -> select.poll:
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return poller


def _milliseconds_until(deadline: float) -> float:
    left = deadline - monotonic()
    return 3_600_000 if left > 3600 else 1000 * left if left > 0 else 0


class Waker:
    """Lets one thread wake another from `read_any`."""

    def __init__(self) -> None:
        self._receiver, self._sender = socket.socketpair()
        self._receiver.setblocking(False)
        self._sender.setblocking(False)
        self.fileno = self._receiver.fileno

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # It is full already, or nobody listens.
            self._sender.send(b"!")

    def drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._receiver.recv(4096)

    def close(self) -> None:
        self._receiver.close()
        self._sender.close()
