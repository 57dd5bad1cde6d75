"""How a host refuses to open a session, or to go on with one."""

from __future__ import annotations

import contextlib
import enum
import errno
from collections.abc import Iterator

_HINTS = {errno.EMFILE: " (see ulimit -n)", errno.EAGAIN: " (see ulimit -u)"}


class Reason(enum.Enum):
    """A server reports each as the gRPC status of the same name."""

    CANCELLED = enum.auto()
    INVALID_ARGUMENT = enum.auto()
    NOT_FOUND = enum.auto()
    RESOURCE_EXHAUSTED = enum.auto()
    FAILED_PRECONDITION = enum.auto()


class RefusalError(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def invalid(message: str) -> RefusalError:
    return RefusalError(Reason.INVALID_ARGUMENT, message)


@contextlib.contextmanager
def refusing_when_out_of_resources() -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "can't start new thread" not in str(error):
            raise
        why = getattr(error, "strerror", None) or str(error) or "out of memory"
        hint = _HINTS.get(getattr(error, "errno", 0), "")
        message = f"a worker cannot be started or served: {why}{hint}"
        raise RefusalError(Reason.RESOURCE_EXHAUSTED, message) from error
