"""Keeps a server within the system's limits, at which gRPC would abort or stop answering."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import monotonic
from typing import Any

from envserver.host.refusals import Reason, RefusalError

# These stay free, for gRPC and for the sessions that are open.
_SPARE_THREADS, _SPARE_DESCRIPTORS = 6, 16
_THREADS_EACH, _DESCRIPTORS_EACH = 2, 8  # The most that a session or a process takes at once.
_MOST_CREDIT = 8
_CREDIT_SECONDS = 1.0  # Other programs use the same limits.


class Headroom:
    """A limit may be the account's, a control group's or the memory's, so it finds out by trying.

    One try gives credit for several requests.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._credit, self._expires = 0, 0.0

    def require(self) -> None:
        """Refuses unless there is room for one more session or process."""
        with self._lock:
            if self._credit <= 0 or monotonic() > self._expires:
                self._credit = 0
                self._credit, self._expires = _measure_credit(), monotonic() + _CREDIT_SECONDS
            self._credit -= 1


def _measure_credit() -> int:
    threads = _count_threads(_SPARE_THREADS + _MOST_CREDIT * _THREADS_EACH)
    descriptors = _count_descriptors(_SPARE_DESCRIPTORS + _MOST_CREDIT * _DESCRIPTORS_EACH)
    credits = {
        "threads, processes or memory (see ulimit -u and -v, and its container's limits)": (
            (threads - _SPARE_THREADS) // _THREADS_EACH
        ),
        "open files (see ulimit -n)": (descriptors - _SPARE_DESCRIPTORS) // _DESCRIPTORS_EACH,
    }
    for what, credit in credits.items():
        if credit <= 0:
            raise RefusalError(Reason.RESOURCE_EXHAUSTED, f"the system allows it no more {what}")
    return min(credits.values())


def _count_threads(most: int) -> int:
    started, counted = [], threading.Event()
    with contextlib.suppress(RuntimeError, MemoryError):
        for _ in range(most):
            (thread := threading.Thread(target=counted.wait, daemon=True)).start()
            started.append(thread)
    counted.set()
    for thread in started:
        thread.join()
    return len(started)


def _count_descriptors(most: int) -> int:
    opened = []
    with contextlib.suppress(OSError):
        for _ in range(most):
            opened.append(os.open(os.devnull, os.O_RDONLY))
    for descriptor in opened:
        os.close(descriptor)
    return len(opened)


class CallThreads(ThreadPoolExecutor):
    """It keeps a thread idle. If no more can start, that one is there to refuse the next call."""

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def run() -> None:
            try:
                future.set_result(work(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        for each in (run, lambda: None):
            with contextlib.suppress(RuntimeError):  # It is queued, although no thread has started.
                super().submit(each)
        return future
