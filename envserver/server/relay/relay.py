"""Drives a session's link on behalf of a client that has no shared memory with it."""

from __future__ import annotations

from collections.abc import Iterator
from time import monotonic

from google.protobuf.message import DecodeError

from envserver.host.session import Session
from envserver.link.ends import LinkClosedError
from envserver.link.turns import COMMAND, LOCK_STEP, RESULT, STEP
from envserver.link.waiting import Waitable, sleep
from envserver.server.relay.requests import Requests
from envserver.server.status import invalid
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.failures import failure
from envserver.wire.messages import NO_FRAME, Outgoing, Parts, bundle, with_frame, within_limit
from envserver.wire.sides import quickest_sides_codec
from envserver.wire.step_socket import StepSocket


class Relay:
    """Its replies hold views of the frames, which are good until the next request is taken."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._limit = session.resources.max_message
        self._deadlines: dict[int, float] = {}  # For each worker that owes a result.
        self._move_asked = False
        self._sides = quickest_sides_codec()
        self._map_frames()

    def _map_frames(self) -> None:
        (self._actions, self._results), *self._frames = self._session.frames()
        self._may_lock_step = max(len(self._actions), len(self._results)) <= self._limit

    def replies(self, requests: Requests) -> Iterator[Outgoing]:
        """Answer requests until they end, or until one asks to move to the step socket."""
        while not self._move_asked:
            if self._deadlines:
                yield from self._until_a_request_comes(requests.waitable())
            if (taken := requests.take(self._actions)) is None:
                return
            is_lock_step, data = taken
            if not is_lock_step and not self._is_lock_step(request := parse_request(data)):
                yield from self._answer(request)
                continue
            if self._deadlines or not self._may_lock_step:
                raise invalid("a lock step needs idle workers, and frames within the limit")
            yield from self._lock_steps(requests.socket)

    def take_move(self) -> bool:
        """Whether `replies` ended for a move."""
        asked, self._move_asked = self._move_asked, False
        return asked

    def _is_lock_step(self, request: pb.Request) -> bool:
        """For one that was serialised otherwise than our own clients do it."""
        if not request.HasField("lock_step"):
            return False
        if len(data := request.lock_step) != len(self._actions):
            raise invalid(_wrong_size(data, self._actions))
        self._actions[:] = data
        return True

    def _lock_steps(self, socket: StepSocket | None) -> Iterator[Outgoing]:
        """Take one. On a step socket, answer it here, and go on while nothing else comes."""
        turns, timeout, results = self._session.link.turns, self._session.timeout, self._results
        pack, room = self._sides.pack, self._limit - len(results)
        while True:
            turns.post_all(LOCK_STEP)
            sides = turns.collect_all(deadline := monotonic() + timeout)
            if sides is None or len(rest := pack(sides)) > room:
                yield from self._bundle(self._collect_each(deadline))
                yield self._results, ()
                return
            if socket is None:
                yield results, [rest]
                return
            socket.send_lock_step(results, rest)
            if socket.messages or socket.broken:
                return
            if turns.gave_way():  # That saves little unless it stays awake between steps too.
                socket.spin()
            if socket.wait(None) is None:
                return

    def _collect_each(self, deadline: float) -> list[Parts]:
        """The Results of a lock step in which some worker has failed, or has much to say."""
        for worker in self._session.workers:
            worker.link.wait(deadline)
        return [self._collect(index, NO_FRAME) for index in range(len(self._frames))]

    def _answer(self, request: pb.Request) -> Iterator[Outgoing]:
        match request.WhichOneof("kind"):
            case "commands":
                self._require_plain_data()
                commands = request.commands
                results = [result for each in commands.commands if (result := self._post(each))]
                if not commands.first_ready:
                    for index in [each.worker for each in commands.commands]:
                        if index in self._deadlines:
                            self._session.workers[index].link.wait(self._deadlines.pop(index))
                            results.append(self._collect(index))
                yield from self._bundle(results)
            case "stop_worker":
                why = self._session.stop_worker(self._idle_worker(request.stop_worker))
                yield None, [pb.Reply(failure=why).SerializeToString()]
            case "restart_worker":
                reply = self._session.restart_worker(self._idle_worker(request.restart_worker))
                self._map_frames()
                yield None, [reply.SerializeToString()]
            case "take_snapshot":
                self._require_all_idle()
                reply = self._session.take_snapshot(request.take_snapshot.for_clone)
                yield None, [reply.SerializeToString()]
            case "restore":
                self._require_all_idle()
                reply = self._session.restore(request.restore.key)
                self._map_frames()
                yield None, [reply.SerializeToString()]
            case "use_socket":
                self._move_asked = True
            case "open":
                raise invalid("the session is open already")
            case _:
                raise invalid("this server knows no such request")

    def _until_a_request_comes(self, requests: Waitable) -> Iterator[Outgoing]:
        while self._deadlines:
            links = {index: self._session.workers[index].link for index in self._deadlines}
            waitables: list[Waitable] = [requests, *links.values()]
            sleep(waitables, min(self._deadlines.values()))
            now = monotonic()
            due = [i for i, link in links.items() if link.ready() or self._deadlines[i] <= now]
            for index in due:
                del self._deadlines[index]
            yield from self._bundle([self._collect(index) for index in due])
            if requests.ready():
                return

    def _idle_worker(self, index: int) -> int:
        if index >= len(self._session.workers):
            raise invalid(f"the session has no worker {index}")
        if index in self._deadlines:
            raise invalid(f"worker {index} has not answered its last command")
        return index

    def _require_all_idle(self) -> None:
        for index, worker in enumerate(self._session.workers):
            self._idle_worker(index)
            if not worker.link.ready():
                raise invalid(f"worker {index} is busy with a command from shared memory")

    def _require_plain_data(self) -> None:
        """A private session's workers load pickles, so nothing from a socket may reach them."""
        if self._session.workers[0].plan.objects:
            raise invalid("a private server takes commands through shared memory alone")

    def _post(self, command: pb.Command) -> Parts | None:
        """Pass a command on, or else return its Result."""
        index = self._idle_worker(command.worker)
        link = self._session.workers[index].link
        if command.fork:
            raise invalid("`fork` is private to the server")
        if not link.ready():
            raise invalid(f"worker {index} is busy with a command from shared memory")
        if link.gone():
            return _failed(index, self._session.stop_worker(index))
        if command.HasField("step"):
            actions, data = self._frames[index][0], command.step.data
            if len(data) != len(actions):
                return _failed(index, failure(pb.Failure.REFUSED, _wrong_size(data, actions)))
            actions[:] = data
            link.post(STEP, command.step.side)
        else:
            link.post(COMMAND, command.SerializeToString())
        self._deadlines[index] = monotonic() + self._session.timeout
        return None

    def _collect(self, index: int, frame: memoryview | None = None) -> Parts:
        """The Result of a worker that is ready, or past its deadline. It holds `frame` if given."""
        fields = pb.Result(worker=index).SerializeToString()
        try:
            turn, message = self._session.workers[index].link.take()
            result = pb.Result.FromString(message) if turn == RESULT else None
        except (LinkClosedError, WireError, DecodeError):
            return _failed(index, self._session.stop_worker(index))
        if result is not None:
            if result.HasField("reshaped"):
                self._session.take_layout(index, result.reshaped.layout)
                self._map_frames()
            if not result.HasField("frame"):
                return [fields, message]
            message = result.frame.side
            result.ClearField("frame")
            fields += result.SerializeToString()
        return with_frame(fields, self._frames[index][1] if frame is None else frame, message)

    def _bundle(self, results: list[Parts]) -> Iterator[Outgoing]:
        return map(bundle, within_limit(results, self._limit))


def parse_request(data: bytes) -> pb.Request:
    """Garbage becomes a request of no kind, which is refused like any other that we do not know."""
    try:
        return pb.Request.FromString(data)
    except Exception:
        return pb.Request()


def _failed(index: int, why: pb.Failure) -> Parts:
    return [pb.Result(worker=index, failure=why).SerializeToString()]


def _wrong_size(data: bytes, actions: memoryview) -> str:
    return f"an action frame has {len(data)} bytes, but its layout has {len(actions)}"
