"""The way to one simulator, which answers each command with one message."""

from __future__ import annotations

import abc

from envserver.sdk.envserver_program import VERSION
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.worker.errors import RefusedError, SimulatorError

_ANSWERS = {"A": "D", "R": "O", "S": "O", "P": "I"}


class Channel(abc.ABC):
    @abc.abstractmethod
    def _exchange(self, kind: str, data: bytes) -> tuple[int, bytes]: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def ask(self, kind: str, data: bytes = b"") -> bytes:
        answer, data = self._exchange(kind, data)
        if answer == ord("E"):
            message, _, details = data.decode(errors="replace").partition("\0")
            raise SimulatorError(pb.Failure.RAISED, "failed", f": {message}", details)
        if answer != ord(_ANSWERS[kind]):
            raise WireError(f"it answered {kind!r} with the kind {answer}, not {_ANSWERS[kind]!r}")
        return data

    def broken(self, error: WireError) -> SimulatorError:
        """What to raise for an answer that cannot be read."""
        return SimulatorError(pb.Failure.RAISED, "broke the protocol", f": {error}")


def require_version(found: int) -> None:
    if found != VERSION:
        raise RefusedError(
            f"it was built for version {found} of envserver's interface for simulators, and this "
            f"server has version {VERSION}. Build it again with the files in `envserver --sdk-path`"
        )
