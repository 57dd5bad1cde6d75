"""The page that shows a game. It may go and come back, or another may take its place."""

from __future__ import annotations

import threading
from time import monotonic

from envviewer.feeds import News, Tell


class PresentPage:
    """Connections attach and detach from their own threads. A page is known by its `Tell`."""

    def __init__(self) -> None:
        self._tell: Tell | None = None
        self._left_at = monotonic()
        self._arrival: int | None = None
        self._lock = threading.Lock()

    def attach(self, tell: Tell, last_order: int) -> None:
        """`last_order` is the id of the last that the page has sent, on any connection."""
        with self._lock:
            if self._tell:
                self._tell({"replaced": True})
            self._tell, self._arrival = tell, last_order

    def detach(self, tell: Tell) -> None:
        with self._lock:
            if self._tell is tell:
                self._tell, self._left_at = None, monotonic()

    def is_attached(self, tell: Tell | None) -> bool:
        return tell is not None and self._tell is tell

    def take_arrival(self) -> int | None:
        """Once for each page that has attached, its `last_order`. It has been told nothing yet."""
        with self._lock:
            arrival, self._arrival = self._arrival, None
        return arrival

    def tell(self, news: News) -> None:
        with self._lock:
            if self._tell and self._arrival is None:
                self._tell(news)

    @property
    def absent_seconds(self) -> float | None:
        """None while there is a page."""
        return None if self._tell else monotonic() - self._left_at
