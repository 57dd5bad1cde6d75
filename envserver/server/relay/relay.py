"""Drives a session's link on behalf of a client that shares no memory with it."""

from __future__ import annotations

import abc
import math
from collections.abc import Iterable, Iterator, Sequence
from time import monotonic

from google.protobuf.message import DecodeError

from envserver.host.refusals import invalid
from envserver.host.session import Session
from envserver.link.turns import ALL, ANY, COMMAND, Answer
from envserver.link.waiting import Source, Sources
from envserver.server.relay.requests import RequestSource
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.rows import rows_of

_DEADLINE_SECONDS = 0.1  # Between two looks at whether a worker is late.


class Relay(abc.ABC):
    """Its subclasses speak to the client: in packets, or in the public protocol's commands."""

    def __init__(self, session: Session, requests: RequestSource) -> None:
        self._session = session
        self._requests = requests
        self._turns = session.link.turns
        self._awaited: dict[int, int] = {}  # The turn of each worker that has yet to answer.
        self._map_frames()

    @abc.abstractmethod
    def _take_request(self, request: pb.Request) -> Iterator[pb.Reply]: ...

    @abc.abstractmethod
    def _pass_on(self, answers: list[Answer], with_rows: list[int]) -> Iterable[pb.Reply]:
        """`with_rows` are the workers whose answers have results in the frame."""

    def _map_frames(self) -> None:
        layout, sizes = self._session.layout, self._session.workers[0].plan.worker_sizes
        self._actions, self._results = rows_of(
            layout, self._session.link.frames(layout), sum(sizes)
        )

    def replies(self) -> Iterator[pb.Reply]:
        """Those that are to go over gRPC, until the requests end."""
        while True:
            yield from self._until_a_request_comes()
            if (request := self._requests.take()) is None:
                return
            yield from self._take_request(request)

    def _until_a_request_comes(self) -> Iterator[pb.Reply]:
        while self._awaited and not self._requests.ready():
            yield from self._wait_for_workers()

    def _wait_for_workers(self, *others: Source) -> Iterable[pb.Reply]:
        """Or until a request comes, or one of these is readable. It passes on their answers."""
        if self._turns.ready():
            return self._pass_on(*self._collect(ANY))
        sources = Sources((self._requests.waker(), self._turns, *others))
        sources.read_any(monotonic() + _DEADLINE_SECONDS)
        return ()

    def _ask_host(self, request: pb.Request) -> pb.Reply:
        """Any request that the host answers, and not a worker."""
        kind = request.WhichOneof("kind")
        for worker in self._awaited:
            if kind not in ("stop_worker", "restart_worker") or worker == getattr(request, kind):
                raise invalid(f"worker {worker} has not answered its last command")
        reply = self._session.answer(request)
        self._map_frames()
        return reply

    def _post(self, turn: int, messages: Sequence[bytes | None]) -> None:
        for worker, message in enumerate(messages):
            if message is not None:
                self._require_idle(worker)
                self._awaited[worker] = turn
        self._turns.post(turn, messages, self._session.timeout)

    def _require_idle(self, worker: int) -> None:
        if worker in self._awaited:
            raise invalid(f"worker {worker} has not answered its last command")
        if self._turns.has_turn(worker) and not self._turns.gone(worker):
            raise invalid(f"worker {worker} is busy with a command from shared memory")

    def _collect(self, which: int = ALL) -> tuple[list[Answer], list[int]]:
        """The arguments of `_pass_on`."""
        answers, with_rows = self._turns.collect(which, math.inf), []
        for worker, answer in enumerate(answers):
            if answer is None:
                continue
            has_rows = self._awaited.pop(worker) != COMMAND
            if isinstance(answer, list):
                result = self._read_result(worker, answer)
                answers[worker] = [result.SerializeToString()]
                has_rows = result.HasField("frame") and not result.HasField("reshaped")
                has_rows |= bool(result.failure.tape)  # Those of the last step that was finished.
            if has_rows:
                with_rows.append(worker)
        return answers, with_rows

    def _read_result(self, worker: int, answer: list[bytes]) -> pb.Result:
        """It says why there is no answer, or brings a frame that the client could not yet place."""
        try:
            result = pb.Result.FromString(answer[0])
        except (IndexError, DecodeError):
            return pb.Result(failure=self._session.stop_worker(worker))
        if result.HasField("reshaped"):
            self._session.take_layout(result.reshaped.layout)
            self._map_frames()
            result.frame.data = bytes(self._results.frame)
        return result
