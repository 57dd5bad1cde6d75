"""What surrounds every call of a driver."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from agentclient.errors import RefusedError, RemoteError


class Sessions(Protocol):
    """A session, or a fleet of them."""

    @property
    def ended(self) -> str | None: ...

    def closed_error(self) -> RemoteError: ...

    def interrupted(self, error: BaseException) -> BaseException: ...


class OneCallAtATime:
    """A flag, because an exception from a signal could come between a lock and its `try`."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._is_in_call = False

    def _require_no_call(self) -> None:
        if self._is_in_call:
            raise RefusedError("another thread is in a call on this environment; give each its own")


Method = TypeVar("Method", bound=Callable[..., Any])


def call(method: Method) -> Method:
    """For a method of a OneCallAtATime, whose arguments are then positional."""

    @functools.wraps(method)
    def guarded(driver: OneCallAtATime, *arguments: Any) -> Any:
        if driver._is_in_call:
            driver._require_no_call()
        driver._is_in_call = True
        try:
            if driver._sessions.ended:
                raise driver._sessions.closed_error()
            return method(driver, *arguments)
        except BaseException as error:
            escaping = driver._sessions.interrupted(error)
            raise escaping from escaping.__cause__
        finally:
            driver._is_in_call = False

    return cast(Method, guarded)
