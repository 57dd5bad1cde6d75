"""Lets blocking code run in an asyncio task, so that one thread can serve many sessions.

The code runs in a greenlet, which has a stack of its own. Where it would block, it sleeps on a
`Wakeup`, and its task awaits that. So the code of a session is the same with asyncio and without.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Callable
from time import monotonic
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")


async def in_greenlet(work: Callable[[], T]) -> T:
    """If the task is cancelled, `work` gets the CancelledError where it sleeps."""
    child = greenlet(work)
    child.gr_context = getcurrent().gr_context
    outcome: Any = child.switch()  # A future to wait for, and at last the result.
    while not child.dead:
        try:
            await outcome
        except BaseException as error:
            child.parent = getcurrent()  # The garbage collector may end a task from anywhere.
            outcome = child.throw(error)
        else:
            outcome = child.switch()
    result: T = outcome
    return result


class Wakeup:
    """For one sleep of the code that `in_greenlet` runs. It may be woken before it sleeps."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._future: asyncio.Future[None] = self.loop.create_future()

    def wake(self) -> None:
        if not self._future.done():
            self._future.set_result(None)

    def wake_from_thread(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            self.loop.call_soon_threadsafe(self.wake)

    def sleep(self, deadline: float = math.inf) -> None:
        timer = None
        if deadline < math.inf:
            timer = self.loop.call_later(deadline - monotonic(), self.wake)
        try:
            task = getcurrent().parent
            assert task is not None
            task.switch(self._future)
        finally:
            if timer:
                timer.cancel()
