"""The waits of a session that runs in a greenlet. Each leaves the event loop to the others."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from time import monotonic
from typing import Any, TypeVar, cast

from envserver.greenlets import Wakeup
from envserver.host.waits import Waits
from envserver.link.turns import Answer, Turns
from envserver.link.waiting import readable

T = TypeVar("T")

_LOCK_SECONDS = 0.01  # Between two tries.
_LATE_SECONDS = 0.1  # Between two looks at a worker whose sequence has earned it more time.


class LoopWaits(Waits):
    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def until_done(self, future: Future[Any], seconds: float) -> bool:
        if not future.done():
            wakeup = Wakeup()
            future.add_done_callback(lambda _: wakeup.wake_from_thread())
            wakeup.sleep(monotonic() + seconds)
        return future.done()

    def until_readable(self, descriptor: int, seconds: float) -> bool:
        _sleep_on(descriptor, monotonic() + seconds)
        return bool(readable([descriptor], 0))

    @contextlib.contextmanager
    def holding(self, lock: threading.Lock) -> Iterator[None]:
        while not lock.acquire(blocking=False):
            Wakeup().sleep(monotonic() + _LOCK_SECONDS)
        try:
            yield
        finally:
            lock.release()

    def run(self, work: Callable[[], T]) -> T:
        self.until_done(future := self._executor.submit(work), math.inf)
        try:
            return future.result()
        finally:
            del future  # Or its exception would make a cycle, and keep the session's memory mapped.

    def adapt(self, turns: Turns) -> Turns:
        return cast(Turns, _LoopTurns(turns))


class _LoopTurns:
    """Stands in for the `Turns` of a link with one worker. The compiled class has no subclasses."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._deadline: float | None = None  # While an answer is awaited.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._turns, name)

    def post(self, turn: int, messages: Sequence[bytes | None], timeout: float) -> None:
        self._turns.post(turn, messages, timeout)
        if messages[0] is not None:
            self._deadline = monotonic() + timeout

    def collect(self, which: int, until: float) -> list[Answer]:
        turns = self._turns
        while self._deadline is not None and not turns.ready() and (now := monotonic()) < until:
            _sleep_on(turns.fileno(), min(until, max(self._deadline, now + _LATE_SECONDS)))
            turns.drain()
        answers = turns.collect(which, 0)
        if answers[0] is not None:
            self._deadline = None
        return answers


def _sleep_on(descriptor: int, deadline: float) -> None:
    wakeup = Wakeup()
    wakeup.loop.add_reader(descriptor, wakeup.wake)
    try:
        wakeup.sleep(deadline)
    finally:
        wakeup.loop.remove_reader(descriptor)
