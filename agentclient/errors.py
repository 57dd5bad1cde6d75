"""Every failure across the boundary is a RemoteError. The learners' own is RunError."""

from __future__ import annotations

import copy

from envserver.text.escaping import printable
from envserver.wire import envserver_pb2 as pb


class RemoteError(Exception):
    """The base of every failure across the boundary."""


class ServerUnavailableError(RemoteError, ConnectionError):
    """No server could be reached or started, or the one in use was lost."""


class NoServerError(ServerUnavailableError):
    """Nothing listens at the address."""


class MovedError(ServerUnavailableError):
    """Stands as a worker's death once it has a place on another server, until it has recovered."""


class AccessDeniedError(RemoteError):
    """The token is missing or wrong, or a certificate is not trusted."""


class RefusedError(RemoteError, ValueError):
    """The request was malformed, out of order or past a limit. No environment has moved."""


class SessionClosedError(RemoteError):
    """The session was closed or interrupted, or belongs to the parent of this forked process."""


class EnvError(RemoteError):
    """An environment failed.

    Attributes:
        env_index: Which one, or None if its worker held several and failed between them.
        cause: What happened, without the traceback.
        remote_traceback: The traceback in the worker, or an empty string.
    """

    def __init__(
        self, cause: str, env_index: int | None = None, remote_traceback: str = ""
    ) -> None:
        super().__init__(f"{cause}\n\n{remote_traceback}".rstrip())
        self.cause = cause
        self.env_index = env_index
        self.remote_traceback = remote_traceback


class EnvRaisedError(EnvError):
    """It raised an exception, or returned something that cannot be delivered."""


class EnvCrashedError(EnvError):
    """Its process exited or was killed."""


class EnvTimeoutError(EnvError, TimeoutError):
    """It did not answer within the timeout, and its process has been ended."""


class NoAttributeError(RemoteError, AttributeError):
    """Stable-Baselines3 asks for optional attributes by catching AttributeError."""


class _PropertyError(EnvRaisedError, AttributeError):
    """A property raised AttributeError, which callers catch as they would locally."""


class RunError(ValueError):
    """The settings, the environment's spaces or a run directory cannot be used."""


def unraised(error: RemoteError) -> RemoteError:
    """A copy to raise. A stored error's traceback would keep its session from being collected."""
    return copy.copy(error)


def error_from(failure: pb.Failure) -> RemoteError:
    message = printable(failure.message)
    if failure.kind == pb.Failure.REFUSED:
        return RefusedError(message)
    if failure.kind == pb.Failure.NO_ATTRIBUTE and not failure.traceback:
        return NoAttributeError(message)
    kinds: dict[int, type[EnvError]] = {
        pb.Failure.NO_ATTRIBUTE: _PropertyError,
        pb.Failure.RAISED: EnvRaisedError,
        pb.Failure.CRASHED: EnvCrashedError,
        pb.Failure.TIMED_OUT: EnvTimeoutError,
    }
    index = failure.env_index if failure.HasField("env_index") else None
    return kinds.get(failure.kind, EnvError)(message, index, printable(failure.traceback))
