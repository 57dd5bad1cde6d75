"""A session's gRPC stream."""

from __future__ import annotations

import collections
import math
import queue
import threading
from collections.abc import Callable
from time import monotonic

import grpc

from agentclient.errors import RemoteError, ServerUnavailableError, unraised
from agentclient.transport.connection import Connection
from envserver.link.waiting import Waker
from envserver.wire import envserver_pb2 as pb

# The server enforces a session's timeout on what it relays. This is for its verdict to arrive. It
# counts from when we see that the deadline has passed, because we may have been suspended.
GRACE_SECONDS = 3.0
_WATCH_SECONDS = 0.25


class GrpcStream:
    """At first the caller's thread reads the replies, while a helper thread watches the clock.

    Once the caller has other things to wait for too, the helper reads and wakes it. That costs each
    step a thread switch, which is a fifth of its time.
    """

    def __init__(self, connection: Connection) -> None:
        self.replies: collections.deque[bytes] = collections.deque()
        self.error: RemoteError | None = None  # No reply comes after it.
        self.on_error: Callable[[], None] = lambda: None  # The helper calls it.
        self.in_background = False
        self.waker = Waker()
        self._connection = connection
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._call = connection.session(iter(self._requests.get, None))
        self._deadline = math.inf
        self._helper_reads = threading.Event()
        self._helper = threading.Thread(target=self._help, name="agentclient", daemon=True)
        self._helper.start()

    def send(self, request: pb.Request) -> None:
        self._requests.put(request.SerializeToString())

    def read(self, deadline: float) -> None:
        """Wait for one reply, or for an error. Only one thread at a time may."""
        self._deadline = deadline
        try:
            self.replies.append(next(self._call))
        except grpc.RpcError as error:
            self.error = self.error or self._connection.explain(error, connected=True)
        except (StopIteration, ValueError):  # The second, if the channel has been closed.
            self.error = self.error or self._gone("ended the session")
        self._deadline = math.inf

    def read_in_background(self) -> None:
        if not self.in_background:
            self.in_background = True
            self._helper_reads.set()

    def _help(self) -> None:
        overdue = 0.0
        while not self._helper_reads.wait(_WATCH_SECONDS):
            overdue = overdue + _WATCH_SECONDS if monotonic() > self._deadline else 0
            if overdue > GRACE_SECONDS:
                self.give_up()
        while self.error is None:
            self.read(math.inf)
            self.waker.wake()
        self.on_error()

    def _gone(self, what: str) -> RemoteError:
        return ServerUnavailableError(f"the server at {self._connection.address} {what}")

    def give_up(self) -> RemoteError:
        """The stream is no use any more. Return why."""
        self.error = self.error or self._gone("has stopped answering")
        self._call.cancel()
        return unraised(self.error)

    def finish(self, patience: float) -> None:
        """End the stream, after up to `patience` seconds for the server to free the session."""
        self._requests.put(None)
        if not patience:
            self.give_up()
        self.read_in_background()
        if patience:
            self._helper.join(min(patience, threading.TIMEOUT_MAX))
            self.give_up()
        self._connection.close()
        self.waker.close()
