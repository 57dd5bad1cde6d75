"""How a session waits for its workers. Sessions that share a thread must not block it."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from time import monotonic
from typing import TypeVar

from envserver.link.turns import Turns
from envserver.link.waiting import readable

T = TypeVar("T")


class Waits:
    """These block, as suits a session with a thread of its own."""

    def until_done(self, future: concurrent.futures.Future[None], seconds: float) -> bool:
        return bool(concurrent.futures.wait([future], seconds).done)

    def until_readable(self, descriptor: int, seconds: float) -> bool:
        return bool(readable([descriptor], monotonic() + seconds))

    def holding(self, lock: threading.Lock) -> AbstractContextManager[object]:
        """For a lock that somebody may hold while they wait for a worker."""
        return lock

    def run(self, work: Callable[[], T]) -> T:
        """For work that blocks, but never on an environment's own code."""
        return work()

    def adapt(self, turns: Turns) -> Turns:
        """Those with which the session is to drive its link."""
        return turns


waits: ContextVar[Waits] = ContextVar("waits", default=Waits())  # noqa: B039
