"""Sleeping until any one of several links, streams or sockets is ready."""

from __future__ import annotations

import contextlib
import select
import socket
from collections.abc import Sequence
from time import monotonic
from typing import Protocol, TypeVar


class Waitable(Protocol):
    """Anything that `sleep` can wait for."""

    def ready(self) -> bool: ...

    def fileno(self) -> int: ...

    def set_asleep(self, asleep: bool) -> None: ...

    def drain(self) -> None: ...


W = TypeVar("W", bound=Waitable)


def sleep(waitables: Sequence[W], deadline: float) -> list[W]:
    """Those that are ready, as soon as one is. None of them, if `deadline` passes first."""
    for each in waitables:
        each.set_asleep(True)
    try:
        while not (ready := [each for each in waitables if each.ready()]):
            # Anew each time, because a stream that loses its socket gets another descriptor.
            poller, by_descriptor = select.poll(), {each.fileno(): each for each in waitables}
            for descriptor in by_descriptor:
                poller.register(descriptor, select.POLLIN)
            if (events := poll(poller, deadline)) is None:
                break
            for descriptor, _ in events:
                by_descriptor[descriptor].drain()
        return ready
    finally:
        for each in waitables:
            each.set_asleep(False)


def poll(poller: select.poll, deadline: float) -> list[tuple[int, int]] | None:
    """None if there is nothing to read and the deadline had passed already."""
    left = deadline - monotonic()
    events = poller.poll(3_600_000 if left > 3600 else 1000 * left if left > 0 else 0)
    return events if events or left > 0 else None


def poll_one(descriptor: int, deadline: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poll(poller, deadline))


class Waker:
    """Lets one thread wake another from `sleep`."""

    def __init__(self) -> None:
        self._receiver, self._sender = socket.socketpair()
        self._receiver.setblocking(False)
        self._sender.setblocking(False)

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # It is full already, or nobody listens.
            self._sender.send(b"!")

    def fileno(self) -> int:
        return self._receiver.fileno()

    def set_asleep(self, asleep: bool) -> None:
        """It sends a byte whether or not anybody sleeps."""

    def drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._receiver.recv(4096)

    def close(self) -> None:
        self._receiver.close()
        self._sender.close()
