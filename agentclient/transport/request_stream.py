"""What carries a session's requests and replies: a gRPC stream, or a part of one."""

from __future__ import annotations

import abc
import collections
from collections.abc import Callable

from agentclient.errors import RemoteError, ServerUnavailableError, unraised
from agentclient.transport.connection import Connection
from envserver.link.waiting import Source, Waker
from envserver.wire import envserver_pb2 as pb


class RequestStream(abc.ABC):
    """Another thread reads the replies."""

    waker: Waker  # Where a thread waits for the replies, and not a task.

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.replies: collections.deque[bytes] = collections.deque()
        self.error: RemoteError | None = None  # No reply comes after it.
        self.on_error: Callable[[], None] = lambda: None  # The reader calls it.

    @abc.abstractmethod
    def send(self, request: pb.Request) -> None: ...

    @abc.abstractmethod
    def wait(self, socket: Source | None, deadline: float) -> None:
        """For a reply or an error, or to read from the session's step socket. It may end early."""

    @abc.abstractmethod
    def release_snapshot(self, key: bytes) -> None:
        """Any thread may, at any time."""

    @abc.abstractmethod
    def finish(self, patience: float) -> None:
        """End the stream, after up to `patience` seconds for the server to free the session."""

    @abc.abstractmethod
    def _cancel(self) -> None: ...

    def give_up(self) -> RemoteError:
        """The stream is no use any more. Return why."""
        self.error = self.error or self._gone("has stopped answering")
        self._cancel()
        return unraised(self.error)

    def _note_end(self, error: RemoteError | None) -> None:
        self.error = self.error or error or self._gone("ended the session")

    def _gone(self, what: str) -> RemoteError:
        return ServerUnavailableError(f"the server at {self.connection.address} {what}")
