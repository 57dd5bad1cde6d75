"""Ctrl-C and SIGTERM during a training."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator

from agentclient.learn.collecting.stopping import Stop


class Interrupts:
    """The first sets `stop`, and so lets an update finish. A second raises, but never in a save."""

    def __init__(self) -> None:
        self.stop = Stop()
        self._saving = False

    @contextlib.contextmanager
    def handled(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        previous = [(number, signal.signal(number, self._handle)) for number in numbers]
        try:
            yield
        finally:
            for number, handler in previous:
                signal.signal(number, handler)

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        self._saving = True
        try:
            yield
        finally:
            self._saving = False

    def _handle(self, number: int, frame: object) -> None:
        is_second, self.stop.is_asked = self.stop.is_asked, True
        if (is_second or self.stop.may_raise) and not self._saving:
            raise KeyboardInterrupt
