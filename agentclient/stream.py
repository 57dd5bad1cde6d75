"""A session's gRPC stream, and the links that run over it."""

from __future__ import annotations

import collections
import math
import queue
import threading
from time import monotonic
from typing import Any

import grpc

from agentclient.connection import Connection
from agentclient.errors import RemoteError, ServerUnavailableError, unraised
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.batching import within_limit
from envserver.wire.link import FRAME, PROTOBUF, Bell, Waitable, sleep

# The server enforces a session's timeout on what it relays. This is for its verdict to arrive. It
# counts from when we see that the deadline has passed, because we may have been suspended.
_GRACE_SECONDS = 3.0
_WATCH_SECONDS = 0.25


class Stream(Bell):
    """At first the caller's thread reads the replies, while a helper thread watches the clock.

    Once results may come in any order, the helper reads and rings, so that `sleep` can wait for
    several streams and links at once. That costs each step a thread switch: a fifth of its time.
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self.max_message = 0
        self.error: RemoteError | None = None
        self.results: dict[int, pb.Result] = {}
        self.commands: list[pb.Command] = []  # Posted, and not yet flushed.
        self._connection = connection
        self._answers: collections.deque[pb.Reply] = collections.deque()
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._call = connection.session(iter(self._requests.get, None))
        self._deadline = math.inf
        self._helper_reads = threading.Event()
        self._helper = threading.Thread(target=self._help, name="agentclient", daemon=True)
        self._helper.start()

    def _help(self) -> None:
        overdue = 0.0
        while not self._helper_reads.wait(_WATCH_SECONDS):
            overdue = overdue + _WATCH_SECONDS if monotonic() > self._deadline else 0
            if overdue > _GRACE_SECONDS:
                self.give_up()
        while self.error is None:
            self._read()
            self.ring()

    def _read(self) -> None:
        try:
            reply = next(self._call)
        except grpc.RpcError as error:
            self.error = self.error or self._connection.explain(error, connected=True)
        except (StopIteration, ValueError):  # The second, if the channel has been closed.
            self.error = self.error or self._gone("ended the session")
        else:
            if reply.HasField("results"):
                for result in reply.results.results:
                    self.results[result.worker] = result
            else:
                self._answers.append(reply)

    def _gone(self, what: str) -> RemoteError:
        return ServerUnavailableError(f"the server at {self._connection.address} {what}")

    def wait_for(self, waitable: Waitable, deadline: float) -> None:
        """Read until `waitable` is ready, as it is at the latest when the stream has an error."""
        if self._helper_reads.is_set():
            # No spin, which would compete with gRPC's own threads.
            if not (
                waitable.ready()
                or sleep([waitable], deadline)
                or sleep([waitable], monotonic() + _GRACE_SECONDS)
            ):
                self.give_up()
            return
        self._deadline = deadline
        while not waitable.ready():
            self._read()
        self._deadline = math.inf

    def ready(self) -> bool:
        return bool(self._answers or self.error)

    def ask(self, request: pb.Request, timeout: float) -> pb.Reply:
        """Send any request but commands, and wait for its answer."""
        self._requests.put(request.SerializeToString())
        self.wait_for(self, monotonic() + timeout)
        if not self._answers:
            raise self.give_up()
        return self._answers.popleft()

    def give_up(self) -> RemoteError:
        """The stream is no use any more. Return why."""
        self.error = self.error or self._gone("has stopped answering")
        self._call.cancel()
        return unraised(self.error)

    def flush(self, first_ready: bool) -> None:
        """Send the posted commands, in one message if they fit."""
        commands, self.commands = self.commands, []
        runs = list(within_limit(commands, self.max_message))
        # The server must read on, and not wait for one run's results before it starts the next.
        first_ready |= len(runs) > 1
        if first_ready and not self._helper_reads.is_set():
            self._helper_reads.set()
        for run in runs:
            request = pb.Commands(commands=run, first_ready=first_ready)
            self._requests.put(pb.Request(commands=request).SerializeToString())

    def finish(self, patience: float) -> None:
        """End the stream, after up to `patience` seconds for the server to free the session."""
        self._requests.put(None)
        if not patience:
            self.give_up()
        self._helper_reads.set()
        if patience:
            self._helper.join(patience)
            self.give_up()
        self._connection.close()
        self.close()


class StreamLink:
    """Behaves as the driver's end of a shared-memory Link does, with frames of its own."""

    def __init__(self, stream: Stream, worker: int) -> None:
        self._stream = stream
        self._worker = worker
        self.fileno, self.doze, self.drain = stream.fileno, stream.doze, stream.drain

    def frames(self, action_size: int, result_size: int) -> tuple[memoryview, memoryview]:
        if max(action_size, result_size) > self._stream.max_message:
            raise WireError("the layout's frames are larger than the server's own limit")
        self._actions = memoryview(bytearray(action_size))
        self._results = memoryview(bytearray(result_size))
        return self._actions, self._results

    def post(self, kind: int, message: bytes) -> None:
        command: Any
        if kind == FRAME:
            command = pb.Command(step=pb.Frame(data=self._actions.tobytes(), side=message))
        else:
            command = pb.Command.FromString(message)
        command.worker = self._worker
        self._stream.commands.append(command)

    def ready(self) -> bool:
        return self._worker in self._stream.results or self._stream.error is not None

    def wait(self, deadline: float) -> bool:
        if self._stream.commands:
            self._stream.flush(first_ready=False)
        self._stream.wait_for(self, deadline)
        return True

    def take(self) -> tuple[int, bytes]:
        result = self._stream.results.pop(self._worker, None)
        if result is None:
            raise self._stream.give_up()
        if not result.HasField("frame") or result.HasField("reshaped"):
            return PROTOBUF, result.SerializeToString()
        frame = result.frame
        fill(self._results, frame.data)
        return FRAME, frame.side

    def close(self) -> None:
        """The stream is the session's to close."""


def fill(frame: memoryview, data: bytes) -> None:
    if len(data) != len(frame):
        raise WireError(f"a result frame has {len(data)} bytes, but its layout has {len(frame)}")
    frame[:] = data
