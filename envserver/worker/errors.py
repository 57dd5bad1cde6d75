"""The ways in which a command fails without ending its worker."""

from __future__ import annotations

from envserver.wire import envserver_pb2 as pb


class RefusedError(Exception):
    """The request cannot be carried out as asked, and no environment has moved."""


class NoAttributeError(Exception):
    """An environment lacks the attribute that a client named. Its cause is a property's error."""


class UnsendableError(Exception):
    """An environment returned something that cannot be delivered. The message says what."""

    def __init__(self, row: int | None, message: str) -> None:
        super().__init__(message)
        self.row = row


class SimulatorError(Exception):
    """A library or a program has failed, as `kind` says. It has no Python traceback of ours."""

    def __init__(self, kind: pb.Failure.Kind, verb: str, why: str, details: str = "") -> None:
        super().__init__(f"{verb}{why}")
        self.kind, self.details = kind, details
        self._verb, self._why = verb, why
        self.signal = 0  # That killed its program.

    def describe(self, when: str) -> str:
        return f"{self._verb} {when}{self._why}"


class DifferenceError(Exception):
    """A replay has given another result than its recording has."""

    def __init__(self, step: int, message: str) -> None:
        super().__init__(message)
        self.step = step
