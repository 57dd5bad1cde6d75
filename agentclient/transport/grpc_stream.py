"""A session's gRPC stream."""

from __future__ import annotations

import collections
import queue
import threading
from collections.abc import Callable

import grpc

from agentclient.errors import RemoteError, ServerUnavailableError, unraised
from agentclient.transport.connection import Connection
from agentclient.transport.grpc_threads import away_from_signals
from envserver.link.waiting import Waker
from envserver.wire import envserver_pb2 as pb


class GrpcStream:
    """A thread reads the replies and wakes the caller, whom a signal may interrupt at any time."""

    def __init__(self, connection: Connection) -> None:
        self.replies: collections.deque[bytes] = collections.deque()
        self.error: RemoteError | None = None  # No reply comes after it.
        self.on_error: Callable[[], None] = lambda: None  # The reader calls it.
        self.waker = Waker()
        self._connection = connection
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, name="agentclient", daemon=True)
        try:
            self._call = connection.session(iter(self._requests.get, None))
            self._reader.start()
        except BaseException:
            self._requests.put(None)
            raise

    def send(self, request: pb.Request) -> None:
        self._requests.put(request.SerializeToString())

    def _read(self) -> None:
        try:
            for reply in self._call:
                self.replies.append(reply)
                self.waker.wake()
        except grpc.RpcError as error:
            self.error = self.error or self._connection.explain(error, connected=True)
        except ValueError:  # The channel has been closed.
            pass
        self.error = self.error or self._gone("ended the session")
        self.waker.wake()
        self.on_error()

    def _gone(self, what: str) -> RemoteError:
        return ServerUnavailableError(f"the server at {self._connection.address} {what}")

    def give_up(self) -> RemoteError:
        """The stream is no use any more. Return why."""
        self.error = self.error or self._gone("has stopped answering")
        if self._reader.is_alive():
            away_from_signals(self._call.cancel)
        return unraised(self.error)

    def finish(self, patience: float) -> None:
        """End the stream, after up to `patience` seconds for the server to free the session."""
        self._requests.put(None)
        self._reader.join(min(patience, threading.TIMEOUT_MAX))
        self.give_up()
        self._connection.close()
        self.waker.close()
