"""A request to stop, which takes effect where nothing is lost by it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class Stop:
    def __init__(self) -> None:
        self.is_asked = False
        self.may_raise = False  # Whether a signal's handler may, right now.

    def check(self) -> None:
        if self.is_asked:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def at_any_moment(self) -> Iterator[None]:
        """For a wait that may be long, such as a rollout."""
        self.may_raise = True
        try:
            self.check()
            yield
        finally:
            self.may_raise = False
