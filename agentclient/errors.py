"""Every failure across the boundary is a RemoteError. The learners' own is RunError."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from agentclient.recording import Recording, RecordingError
from envserver.policy.errors import RunError as RunError
from envserver.recordings import files
from envserver.signals import ignoring
from envserver.text.escaping import printable
from envserver.wire import envserver_pb2 as pb


class RemoteError(Exception):
    """The base of every failure across the boundary.

    Attributes:
        step: Which step of `step_many` or `rollout` failed, counted from 0. Otherwise None.
    """

    step: int | None = None


class ServerUnavailableError(RemoteError, ConnectionError):
    """No server could be reached or started, or the one in use was lost."""


class NoServerError(ServerUnavailableError):
    """Nothing listens at the address."""


class MovedError(ServerUnavailableError):
    """Stands as a worker's death once it has a place on another server, until it has recovered."""


class AccessDeniedError(RemoteError):
    """The token is missing or wrong, or a certificate is not trusted."""


class RefusedError(RemoteError, ValueError):
    """The request was malformed, out of order or past a limit.

    No environment has moved, unless `step` is above 0.
    """


class TooLargeError(RefusedError):
    """It is past the server's limit on one message."""

    @classmethod
    def of(cls, what: str, size: int, limit: int) -> TooLargeError:
        return cls(
            f"{what} of {size} bytes is past the server's limit of {limit}; "
            "raise its --max-message-mb"
        )


class SessionClosedError(RemoteError):
    """The session was closed or interrupted, or belongs to the parent of this forked process."""


class EnvError(RemoteError):
    """An environment failed.

    Attributes:
        env_index: Which one, or None if its worker held several and failed between them.
        cause: What happened, without the traceback.
        remote_traceback: The traceback in the worker, or an empty string. After a crash or a
            timeout, it is the Python stack of that moment.
        signal: The number of the signal that killed its process, or None.
    """

    signal: int | None = None
    _recorded = b""

    def __init__(
        self, cause: str, env_index: int | None = None, remote_traceback: str = ""
    ) -> None:
        self.args = (f"{cause}\n\n{remote_traceback}".rstrip(),)
        self.cause = cause
        self.env_index = env_index
        self.remote_traceback = remote_traceback

    def __str__(self) -> str:
        return f"{self.cause}\n\n{self.remote_traceback}".rstrip()

    @property
    def recording(self) -> Recording | None:
        """What led to the failure. None where docs/debugging.md says that there is none."""
        with contextlib.suppress(RecordingError):
            return Recording(files.from_bytes(self._recorded))
        return None


class EnvRaisedError(EnvError):
    """It raised an exception, or returned something that cannot be delivered."""


class EnvCrashedError(EnvError):
    """Its process exited or was killed."""


class EnvTimeoutError(EnvError, TimeoutError):
    """It did not answer within the timeout, and its process has been ended."""


class ReplayError(RemoteError):
    """A replay gave another result than its recording has. `step` is the first that did."""


class NoAttributeError(RemoteError, AttributeError):
    """Stable-Baselines3 asks for optional attributes by catching AttributeError."""


class _PropertyError(EnvRaisedError, AttributeError):
    """A property raised AttributeError, which callers catch as they would locally."""


Error = TypeVar("Error", bound=RemoteError)


def unraised(error: Error) -> Error:
    """A copy to raise. A stored error's traceback would keep its session from being collected."""
    return copy.copy(error)


def also(
    error: Error, kind: type, args: tuple[Any, ...] = (), attributes: dict[str, Any] | None = None
) -> Error:
    """A copy that `except kind` catches too, as the scripts of a drop-in's original expect."""
    ours: type = type(error)
    try:
        both: Error = Exception.__new__(_joined(ours, kind))
    except TypeError:  # Those such as OSError are made in a way of their own.
        try:
            both = (joined := _joined(ours, kind)).__new__(joined)
        except TypeError:
            return error
    for name, value in (attributes or {}).items():
        with ignoring(Exception):
            setattr(both, name, value)
    vars(both).update(vars(error), _parts=(copy.copy(error), kind, args, attributes))
    both.args = args or error.args
    return both


@functools.cache
def _joined(ours: type, theirs: type) -> Any:
    def reduce(error: Any) -> Any:
        return also, error._parts

    name = ours.__name__ if theirs is EOFError else theirs.__name__
    return type(name, (ours, theirs), {"__module__": __name__, "__reduce__": reduce})


def with_cause(error: EnvError, cause: str) -> EnvError:
    """A copy that tells it in other words."""
    other = copy.copy(error)
    other.cause = cause
    return other


@contextlib.contextmanager
def naming_the_step() -> Iterator[None]:
    """Only an error that is raised says so. The cause of a restart reads as it does for `step`."""
    try:
        yield
    except RemoteError as error:
        if isinstance(error, EnvError) and error.step is not None:
            error.cause = f"at step {error.step} of the sequence, {error.cause}"
        elif error.step:
            error.args = (f"at step {error.step} of the sequence, {error}",)
        raise


def error_from(failure: pb.Failure, unpack: Callable[[bytes], Any] | None = None) -> RemoteError:
    """A drop-in vector, and no other, gives `unpack`. Its errors are also its original's."""
    error = _error_from(failure)
    if failure.HasField("step"):
        error.step = failure.step
    if isinstance(error, EnvError):
        error.signal, error._recorded = failure.signal or None, failure.recording
    if unpack and failure.exception:
        with ignoring(Exception):  # Its class may exist only in the worker.
            return also(error, *unpack(failure.exception))
    return also(error, EOFError) if unpack and isinstance(error, EnvCrashedError) else error


def _error_from(failure: pb.Failure) -> RemoteError:
    message = printable(failure.message)
    if failure.kind == pb.Failure.REFUSED:
        return RefusedError(message)
    if failure.kind == pb.Failure.DIFFERED:
        return ReplayError(message)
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


def vector_reward_error(shape: tuple[int, ...]) -> RunError:
    """Only a step can tell: a wrapper that adds them up leaves `reward_space` as it was."""
    return RunError(
        f"the environment returned a reward that is not one number, but of shape {shape}. Add a "
        "--wrapper that makes it one, such as mo_gymnasium.wrappers:LinearReward"
    )
