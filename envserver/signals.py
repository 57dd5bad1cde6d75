"""Tells an exception that a program's signal handler has raised from one that our code has.

A handler can raise anything at any moment, such as a TimeoutError in the middle of a `recv`.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import traceback
from typing import Any


def is_from_signal(error: BaseException) -> bool:
    """A handler is known by its argument, which is the frame that it has interrupted."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    for interrupted, called in itertools.pairwise(frames):
        for value in called.f_locals.values():
            if any(each is interrupted for each in (value if type(value) is tuple else [value])):
                return True
    return isinstance(error, KeyboardInterrupt)


def raise_if_from_signal(error: BaseException) -> None:
    """For an `except` that would not raise anything."""
    if is_from_signal(error):
        raise error


class ignoring(contextlib.suppress):
    """As `contextlib.suppress`, but it lets a signal handler's exception pass."""

    def __exit__(self, kind: Any, error: Any, trace: Any) -> bool:
        return bool(error and not is_from_signal(error) and super().__exit__(kind, error, trace))


def signal_behind(error: BaseException) -> BaseException | None:
    """The handler's exception that has led to `error` within the present call, if one has."""
    callers = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
    found: BaseException | None = error
    while found and not is_from_signal(found):
        found = found.__context__
        if found and found.__traceback__ and found.__traceback__.tb_frame in callers:
            return None  # The caller was handling that one already.
    return found
