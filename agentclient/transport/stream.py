"""A session's requests and replies: over its gRPC stream, or over its step socket."""

from __future__ import annotations

import collections
import logging
import math
import queue
import threading
from collections.abc import Callable, Sequence
from time import monotonic

import grpc
from google.protobuf.message import DecodeError

from agentclient.errors import RemoteError, ServerUnavailableError, unraised
from agentclient.transport.connection import Connection
from envserver.link.waiting import Waker, poll_one
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.messages import PIECE_BYTES, Outgoing, serialize, unwrap, unwrap_piece
from envserver.wire.sides import quickest_sides_codec
from envserver.wire.step_socket import StepSocket

# The server enforces a session's timeout on what it relays. This is for its verdict to arrive. It
# counts from when we see that the deadline has passed, because we may have been suspended.
_GRACE_SECONDS = 3.0
_LAST_CHANCE_SECONDS = 1.0  # The end of that grace, in which a silent socket is left for gRPC.
_WATCH_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 3600.0

log = logging.getLogger("agentclient")


class Stream:
    """At first the caller's thread reads gRPC's replies, while a helper thread watches the clock.

    Once results may come in any order, the helper reads and wakes the caller, who can then wait for
    several streams and links at once. That costs each step a thread switch: a fifth of its time.
    With a step socket the caller reads that, and the helper only waits for gRPC to fail.
    """

    def __init__(self, connection: Connection, timeout: float) -> None:
        self.error: RemoteError | None = None
        self.socket: StepSocket | None = None
        # What has arrived:
        self.results: dict[int, pb.Result] = {}  # By worker.
        self.sides: Sequence[bytes] | None = None  # Of the last lock step, once its frame is here.
        self.unpack_sides = quickest_sides_codec().unpack
        self._answers: collections.deque[pb.Reply] = collections.deque()
        self._frame: memoryview | None = None
        self._left_socket: int | None = None
        self._resent_deadline = 0.0
        self._connection, self._timeout = connection, timeout
        self._waker = Waker()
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
            self._waker.wake()
        if socket := self.socket:
            socket.interrupt()

    def _read(self) -> None:
        try:
            data, frame = next(self._call), self._frame
            while frame is not None and len(data) > PIECE_BYTES and unwrap_piece(data, frame):
                data, frame = next(self._call), frame[PIECE_BYTES:]
            self._take_in(*unwrap(data, frame))
        except grpc.RpcError as error:
            self.error = self.error or self._connection.explain(error, connected=True)
        except (WireError, DecodeError) as error:
            self.error = self.error or broke_protocol(self._connection.address, error)
        except (StopIteration, ValueError):  # The second, if the channel has been closed.
            self.error = self.error or self._gone("ended the session")

    def _take_in(self, is_lock_step: bool, data: bytes) -> None:
        if is_lock_step:
            self.sides = self.unpack_sides(data)
            return
        match (reply := pb.Reply.FromString(data)).WhichOneof("kind"):
            case "results":
                for result in reply.results.results:
                    self.results[result.worker] = result
            case "lock_step" | "piece":
                raise WireError("the frame of a lock step does not fit the layout")
            case "left_socket":
                self._left_socket = reply.left_socket
            case _:
                self._answers.append(reply)

    def _gone(self, what: str) -> RemoteError:
        return ServerUnavailableError(f"the server at {self._connection.address} {what}")

    def receive_lock_steps_in(self, frame: memoryview | None) -> None:
        self._frame = frame
        if self.socket:
            self.socket.frame = frame

    def read_in_background(self) -> None:
        """Needed before a `sleep` on this stream."""
        if not self._helper_reads.is_set():
            self._helper_reads.set()

    def move_to(self, socket: StepSocket) -> None:
        self.send((None, [pb.Request(use_socket=True).SerializeToString()]))
        self.socket, socket.frame = socket, self._frame
        self.read_in_background()

    def send(self, request: Outgoing) -> None:
        if self.socket:
            self.socket.send(request)
            self.empty(self.socket)
        else:
            self._requests.put(serialize(request))

    def send_lock_step(self, actions: memoryview) -> None:
        self.sides = None
        if socket := self.socket:
            socket.send_lock_step(actions, b"")
            self.empty(socket)
        else:
            self.send((actions, ()))

    def wait_for(self, ready: Callable[[], object], deadline: float) -> None:
        """Read until `ready`, or until the stream has an error."""
        if not self._helper_reads.is_set():
            self._deadline = deadline
            while not (ready() or self.error):
                self._read()
            self._deadline = math.inf
            return
        overdue = False
        while not (ready() or self.error):
            if (left := deadline - monotonic()) <= 0:
                if self._resent_deadline > deadline:
                    overdue, deadline = False, self._resent_deadline
                elif not overdue:
                    grace = _GRACE_SECONDS - _LAST_CHANCE_SECONDS * bool(self.socket)
                    overdue, deadline = True, monotonic() + grace
                elif socket := self.socket:  # Perhaps only the step port is cut off.
                    socket.broken = "it fell silent"
                    self._leave(socket, monotonic() + _LAST_CHANCE_SECONDS)
                else:
                    self.give_up()
            elif socket := self.socket:
                if (rest := socket.wait(1000 * min(left, _LONGEST_WAIT_SECONDS))) is not None:
                    self.sides = self.unpack_sides(rest)
                self.empty(socket)
            elif poll_one(self._waker.fileno(), deadline):  # A spin would starve gRPC's threads.
                self._waker.drain()

    def empty(self, socket: StepSocket) -> None:
        """Take in what the socket has read."""
        while socket.messages:
            self._take_in(*socket.messages.popleft())
        if socket.broken:
            self._leave(socket, math.inf)

    def _leave(self, socket: StepSocket, deadline: float) -> None:
        """Go on over gRPC, if that still works. Each end sends again what the other has missed."""
        self.socket = None
        socket.close()
        self.send((None, [pb.Request(leave_socket=socket.count).SerializeToString()]))
        # The server answers once its workers have. If it is lost, gRPC's pings will tell.
        while self._left_socket is None and not self.error:
            if poll_one(self._waker.fileno(), deadline):
                self._waker.drain()
            elif monotonic() >= deadline:
                self.give_up()
        if self._left_socket is not None:
            address = self._connection.address
            log.warning("using gRPC with %s: its step socket broke (%s)", address, socket.broken)
            for request in socket.lost(self._left_socket):
                self.send(request)
            self._resent_deadline = monotonic() + self._timeout  # Their workers have not begun yet.

    def fileno(self) -> int:
        return (self.socket or self._waker).fileno()

    def drain(self) -> None:
        if socket := self.socket:
            socket.drain()
            self.empty(socket)
        else:
            self._waker.drain()

    def ask(self, request: pb.Request, timeout: float) -> pb.Reply:
        """Send any request but commands, and wait for its answer."""
        self.send((None, [request.SerializeToString()]))
        self.wait_for(self._answers.__len__, monotonic() + timeout)
        if not self._answers:
            raise self.give_up()
        return self._answers.popleft()

    def give_up(self) -> RemoteError:
        """The stream is no use any more. Return why."""
        self.error = self.error or self._gone("has stopped answering")
        self._call.cancel()
        return unraised(self.error)

    def drop_socket(self) -> None:
        socket, self.socket = self.socket, None
        self._frame = None
        if socket:
            socket.close()

    def finish(self, patience: float) -> None:
        """End the stream, after up to `patience` seconds for the server to free the session."""
        self.drop_socket()
        self._requests.put(None)
        if not patience:
            self.give_up()
        self._helper_reads.set()
        if patience:
            self._helper.join(min(patience, threading.TIMEOUT_MAX))
            self.give_up()
        self._connection.close()
        self._waker.close()


def broke_protocol(address: str, error: Exception) -> RemoteError:
    return RemoteError(f"the server at {address} broke the protocol: {error}")
