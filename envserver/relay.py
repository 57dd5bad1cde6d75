"""Drives a session's links on behalf of its gRPC stream: commands in, results out."""

from __future__ import annotations

import contextlib
import math
import queue
import threading
from collections.abc import Iterator
from time import monotonic

import grpc
from google.protobuf.message import DecodeError

from envserver.failures import failure
from envserver.limits import StatusError
from envserver.session import Session
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.batching import within_limit
from envserver.wire.link import FRAME, PROTOBUF, Bell, LinkClosedError, Waitable, sleep


class Relay:
    def __init__(self, session: Session, requests: Iterator[pb.Request]) -> None:
        self._session = session
        self._requests = requests
        self._reader: _Reader | None = None
        self._frames: dict[int, tuple[memoryview, memoryview]] = {}
        self._deadlines: dict[int, float] = {}  # For each worker that owes a result.

    def replies(self) -> Iterator[pb.Reply]:
        """Answer requests until they end."""
        try:
            while True:
                if self._reader is None:
                    request = next(self._requests, None)
                else:
                    yield from self._until_a_request_comes(self._reader)
                    request = self._reader.take()
                if request is None:
                    return
                yield from self._answer(request)
        finally:
            self._frames.clear()
            if self._reader:
                self._reader.close()

    def _answer(self, request: pb.Request) -> Iterator[pb.Reply]:
        match request.WhichOneof("kind"):
            case "commands":
                commands = request.commands
                results = [result for each in commands.commands if (result := self._post(each))]
                if not commands.first_ready:
                    for index in [each.worker for each in commands.commands]:
                        if index in self._deadlines:
                            self._session.workers[index].link.wait(self._deadlines[index])
                            results.append(self._collect(index))
                elif self._reader is None:
                    # Reading in a second thread costs every step a hand-over, so only a session
                    # that needs to wait for requests and workers at once pays for it.
                    self._reader = _Reader(self._requests)
                yield from self._bundle(results)
            case "stop_worker":
                index = self._idle_worker(request.stop_worker)
                yield pb.Reply(failure=self._session.stop_worker(index))
            case "restart_worker":
                index = self._idle_worker(request.restart_worker)
                self._frames.pop(index, None)
                yield self._session.restart_worker(index)
            case "open":
                raise _violation("the session is open already")
            case _:
                raise _violation("this server knows no such request")

    def _until_a_request_comes(self, reader: _Reader) -> Iterator[pb.Reply]:
        while True:
            links = {index: self._session.workers[index].link for index in self._deadlines}
            waitables: list[Waitable] = [reader, *links.values()]
            sleep(waitables, min(self._deadlines.values(), default=math.inf))
            now = monotonic()
            due = [i for i, link in links.items() if link.ready() or self._deadlines[i] <= now]
            yield from self._bundle([self._collect(index) for index in due])
            if reader.ready():
                return

    def _idle_worker(self, index: int) -> int:
        if index >= len(self._session.workers):
            raise _violation(f"the session has no worker {index}")
        if index in self._deadlines:
            raise _violation(f"worker {index} has not answered its last command")
        return index

    def _post(self, command: pb.Command) -> pb.Result | None:
        """Pass a command on, or else return its result."""
        index = self._idle_worker(command.worker)
        link = self._session.workers[index].link
        if not link.ready():
            raise _violation(f"worker {index} is busy with a command from shared memory")
        if link.ended:
            return pb.Result(worker=index, failure=self._session.stop_worker(index))
        if command.HasField("step"):
            actions, data = self._frames_of(index)[0], command.step.data
            if len(data) != len(actions):
                what = f"an action frame has {len(data)} bytes, but its layout has {len(actions)}"
                return pb.Result(worker=index, failure=failure(pb.Failure.REFUSED, what))
            actions[:] = data
            link.post(FRAME, command.step.side)
        else:
            link.post(PROTOBUF, command.SerializeToString())
        self._deadlines[index] = monotonic() + self._session.timeout
        return None

    def _collect(self, index: int) -> pb.Result:
        """The result of a worker that is ready, or past its deadline."""
        del self._deadlines[index]
        try:
            kind, message = self._session.workers[index].link.take()
            if kind == FRAME:
                frame = pb.Frame(data=self._frames_of(index)[1].tobytes(), side=message)
                return pb.Result(worker=index, frame=frame)
            result = pb.Result.FromString(message)
        except (LinkClosedError, WireError, DecodeError):
            return pb.Result(worker=index, failure=self._session.stop_worker(index))
        result.worker = index
        if result.HasField("reshaped"):
            self._session.offers[index].layout.CopyFrom(result.reshaped.layout)
            self._frames.pop(index, None)
        if result.HasField("frame"):
            result.frame.data = self._frames_of(index)[1].tobytes()
        return result

    def _frames_of(self, index: int) -> tuple[memoryview, memoryview]:
        if index not in self._frames:
            layout = self._session.offers[index].layout
            link = self._session.workers[index].link
            self._frames[index] = link.frames(layout.action_size, layout.result_size)
        return self._frames[index]

    def _bundle(self, results: list[pb.Result]) -> Iterator[pb.Reply]:
        for some in within_limit(results, self._session.house.max_message):
            yield pb.Reply(results=pb.Results(results=some))


class _Reader(Bell):
    """Reads requests in a thread of its own, never more than one ahead."""

    def __init__(self, requests: Iterator[pb.Request]) -> None:
        super().__init__()
        self._arrived: queue.SimpleQueue[pb.Request | None] = queue.SimpleQueue()
        self._wanted = threading.Semaphore()
        self._closed = False
        threading.Thread(target=self._read, args=(requests,), daemon=True).start()

    def _read(self, requests: Iterator[pb.Request]) -> None:
        with contextlib.suppress(grpc.RpcError):
            for request in requests:
                self._arrived.put(request)
                self.ring()
                self._wanted.acquire()
                if self._closed:
                    break
        self._arrived.put(None)
        self.ring()

    def ready(self) -> bool:
        return not self._arrived.empty()

    def take(self) -> pb.Request | None:
        self._wanted.release()
        return self._arrived.get()

    def close(self) -> None:
        self._closed = True
        self._wanted.release()
        super().close()


def _violation(message: str) -> StatusError:
    return StatusError(grpc.StatusCode.INVALID_ARGUMENT, message)
