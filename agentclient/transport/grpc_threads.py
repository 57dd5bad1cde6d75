"""The threads around a gRPC channel: those that gRPC starts for streams, and our own for calls."""

from __future__ import annotations

import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from threading import Thread, current_thread, main_thread
from typing import Any, TypeVar

import grpc

from envserver.signals import signal_behind

T = TypeVar("T")

_PATIENCE_SECONDS = 1.0


def away_from_signals(work: Callable[[], T], seconds: float | None = None) -> T:
    """Raises queue.Empty after `seconds`.

    A signal handler's exception in the middle of gRPC's code leaves its locks held, or its memory
    corrupt. Handlers run only in the main thread, so that one waits, on a queue without a lock.
    """
    if current_thread() is not main_thread():
        return work()
    outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcome.put((work(), None))
        except BaseException as error:
            outcome.put((None, error))

    try:
        Thread(target=run, name="agentclient", daemon=True).start()
    except RuntimeError as error:  # Python is exiting, or is out of threads.
        if interruption := signal_behind(error):
            raise interruption from None
        return work()
    result: T
    result, failure = outcome.get(timeout=seconds)
    if failure:
        raise failure
    return result


class GrpcThreads:
    """Finds those of a channel's streams, to wait for their end.

    They are daemons, which Python stops wherever they are when it exits. If one holds a call's lock
    just then, the call's destructor waits for that lock, and the process never ends. gRPC does not
    hand them out, so each makes itself known from code that it runs for us.
    """

    def __init__(self) -> None:
        self._threads: list[Future[Thread]] = []

    def note_sender(self, requests: Iterator[bytes]) -> Iterator[bytes]:
        """Give gRPC the iterator that is returned."""
        sender: Future[Thread] = Future()
        self._threads.append(sender)

        def sending() -> Iterator[bytes]:
            sender.set_result(current_thread())
            yield from requests

        return sending()

    def note_receiver(self, call: grpc.Call) -> None:
        receiver: Future[Thread] = Future()
        if call.add_callback(lambda: receiver.set_result(current_thread())):
            self._threads.append(receiver)

    def join(self) -> None:
        """Once the channel is closed and the requests have ended."""
        known, _ = wait(self._threads, _PATIENCE_SECONDS)
        for thread in {each.result() for each in known} - {current_thread()}:
            thread.join(_PATIENCE_SECONDS)
