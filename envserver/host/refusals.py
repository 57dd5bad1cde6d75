"""How a host refuses to open a session, or to go on with one."""

from __future__ import annotations

import enum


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
