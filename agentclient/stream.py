"""A session's gRPC stream, and the links that run over it."""

from __future__ import annotations

import collections
import contextlib
import queue
import threading
from time import monotonic
from typing import Any

import grpc

from agentclient.connection import Connection
from agentclient.errors import RemoteError, ServerUnavailableError
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.batching import within_limit
from envserver.wire.link import FRAME, PROTOBUF, Bell, sleep

# The server enforces a session's timeout on what it relays. This is for its verdict to arrive.
_GRACE_SECONDS = 3.0


class Stream(Bell):
    """A thread reads the replies and rings, so that `sleep` can wait for several streams at once."""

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
        self._reader = threading.Thread(target=self._read, name="agentclient", daemon=True)
        self._reader.start()

    def _read(self) -> None:
        try:
            for reply in self._call:
                if reply.HasField("results"):
                    for result in reply.results.results:
                        self.results[result.worker] = result
                else:
                    self._answers.append(reply)
                self.ring()
            self.error = self._gone("ended the session")
        except grpc.RpcError as error:
            self.error = self._connection.explain(error, connected=True)
        except ValueError:  # The channel was closed under us.
            self.error = self._gone("was disconnected")
        self.ring()

    def _gone(self, what: str) -> RemoteError:
        return ServerUnavailableError(f"the server at {self._connection.address} {what}")

    def ready(self) -> bool:
        return bool(self._answers or self.error)

    def ask(self, request: pb.Request, timeout: float) -> pb.Reply:
        """Send any request but commands, and wait for its answer."""
        self.flush(first_ready=True)
        self._requests.put(request.SerializeToString())
        sleep([self], monotonic() + timeout)
        if not self._answers:
            raise self.give_up()
        return self._answers.popleft()

    def give_up(self) -> RemoteError:
        """The stream is no use any more. Return why."""
        error = self.error or self._gone("has stopped answering")
        self._call.cancel()
        return error

    def flush(self, first_ready: bool) -> None:
        """Send the posted commands, in one message if they fit."""
        commands, self.commands = self.commands, []
        runs = list(within_limit(commands, self.max_message))
        for run in runs:
            # The server must read on, and not wait for one run's results before it starts the next.
            request = pb.Commands(commands=run, first_ready=first_ready or len(runs) > 1)
            self._requests.put(pb.Request(commands=request).SerializeToString())

    def finish(self, patience: float) -> None:
        """End the stream, after up to `patience` seconds for the server to free the session."""
        self._requests.put(None)
        if threading.current_thread() is not self._reader:  # The garbage collector runs anywhere.
            self._reader.join(patience)
        self._call.cancel()
        with contextlib.suppress(RuntimeError):
            self._reader.join(1)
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
        # No spin, which would hold the GIL that gRPC's threads need.
        if not self.ready() and not sleep([self], max(deadline, monotonic()) + _GRACE_SECONDS):
            raise self._stream.give_up()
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
