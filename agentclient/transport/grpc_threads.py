"""Finds the threads that gRPC starts for a channel's streams, and waits for them to end.

They are daemons, which Python stops wherever they are when it exits. If one holds a call's lock
just then, the call's destructor waits for that lock, and the process never ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future, wait
from threading import Thread, current_thread

import grpc

_PATIENCE_SECONDS = 1.0


class GrpcThreads:
    """gRPC does not hand them out, so each makes itself known from code that it runs for us."""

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
