"""The relay for clients that were written from docs/protocol.md.

Such a client sees a pair of frames for each worker, in which the rows that a command names come
first. Here they become rows of the session's frames, and back.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgpack

from envserver.host.refusals import invalid
from envserver.host.session import Session
from envserver.link.turns import COMMAND, RESET, STEP, Answer, for_one
from envserver.server.relay.relay import Relay
from envserver.server.relay.requests import RequestSource
from envserver.wire import envserver_pb2 as pb
from envserver.wire.failures import failure
from envserver.wire.frames.rows import Rows, allocate_frames, rows_of
from envserver.wire.plan import Kind

_LEAST_PIECE_BYTES = 65536


class CommandRelay(Relay):
    def __init__(self, session: Session, requests: RequestSource, piece_bytes: int) -> None:
        super().__init__(session, requests)
        self._limit = session.host.max_message
        self._piece_bytes = max(piece_bytes, _LEAST_PIECE_BYTES) if piece_bytes else self._limit
        self._named: dict[int, Sequence[int]] = {}  # The rows of each worker's last command.

    def _take_request(self, request: pb.Request) -> Iterator[pb.Reply]:
        if request.HasField("lock_step"):
            yield from self._lock_step(request.lock_step)
        elif request.HasField("commands"):
            commands = request.commands
            results = [refusal for each in commands.commands if (refusal := self._command(each))]
            for each in () if commands.first_ready else commands.commands:
                results += self._results_of(*self._collect(each.worker))
            yield from self._bundle(results)
        else:
            yield self._ask_host(request)

    def _command(self, command: pb.Command) -> pb.Result | None:
        """Post it, or else return its Result."""
        worker, workers = command.worker, len(self._session.workers)
        if worker >= workers:
            raise invalid(f"the session has no worker {worker}")
        self._require_idle(worker)
        if command.HasField("reset"):
            turn, message = RESET, command.reset.SerializeToString()
            self._name_rows(worker, command.reset.rows[:])
        elif command.HasField("step"):
            turn, message, data = STEP, command.step.side, command.step.data
            theirs, _ = self._frames_of(worker)
            if len(data) != len(theirs.frame):
                why = failure(pb.Failure.REFUSED, _wrong_size(data, theirs))
                return pb.Result(worker=worker, failure=why)
            theirs.frame[:] = data
            rows = self._name_rows(worker, _rows_in(message))
            self._actions.copy_from(theirs, rows, range(len(rows)))
            self._clear_tags()
        else:
            turn, message = COMMAND, command.SerializeToString()
        self._post(turn, for_one(worker, workers, message))
        return None

    def _name_rows(self, worker: int, rows: list[Any]) -> Sequence[int]:
        """As rows of the session. It is for the worker to refuse any that are wrong."""
        own = self._session.workers[worker].plan.session_rows
        fit = 0 < len(rows) <= len(own) and all(type(r) is int and 0 <= r < len(own) for r in rows)
        self._named[worker] = [own[row] for row in rows] if fit else own
        return self._named[worker]

    def _clear_tags(self) -> None:
        """In a vector's action frame, the bytes outside the slots mean nothing to such a client."""
        if self._session.workers[0].plan.kind is not Kind.SINGLE:
            for tags in self._actions.tags:
                tags.fill(0)

    def _frames_of(self, worker: int) -> tuple[Rows, Rows]:
        described = self._session.described[worker]
        return rows_of(described.layout, allocate_frames(described.layout), described.num_envs)

    def _lock_step(self, data: bytes) -> Iterator[pb.Reply]:
        if len(data) != len(self._actions.frame):
            raise invalid(_wrong_size(data, self._actions))
        if self._awaited or len(self._results.frame) > self._limit:
            raise invalid("a lock step needs idle workers, and frames within the limit")
        self._actions.frame[:] = data
        self._clear_tags()
        self._post(STEP, [b""] * len(self._session.workers))
        answers, _ = self._collect()
        frame, sides = self._results.frame, [each for each in answers if isinstance(each, bytes)]
        if (
            len(sides) < len(answers)
            or len(frame) + sum(len(each) + 8 for each in sides) > self._limit
        ):
            yield from self._bundle([*map(_frameless_result, range(len(answers)), answers)])
            sides = []
        while len(frame) > self._piece_bytes:
            yield pb.Reply(piece=bytes(frame[: self._piece_bytes]))
            frame = frame[self._piece_bytes :]
        yield pb.Reply(lock_step=bytes(frame), sides=sides if any(sides) else [])

    def _pass_on(self, answers: list[Answer], with_rows: list[int]) -> Iterator[pb.Reply]:
        return self._bundle(self._results_of(answers, with_rows))

    def _results_of(self, answers: list[Answer], with_rows: list[int]) -> list[pb.Result]:
        results = []
        for worker, answer in enumerate(answers):
            if worker in with_rows:
                results.append(result := _frameless_result(worker, answer))
                rows, (_, theirs) = self._named[worker], self._frames_of(worker)
                theirs.copy_from(self._results, range(len(rows)), rows)
                result.frame.data = bytes(theirs.frame)
            elif isinstance(answer, bytes):
                results.append(pb.Result(worker=worker, values=answer))
            elif answer:
                results.append(_frameless_result(worker, answer))
        return results

    def _bundle(self, results: list[pb.Result]) -> Iterator[pb.Reply]:
        """In as few replies as the limit allows."""
        reply, size = pb.Reply(), 0
        for result in results:
            if size and size + result.ByteSize() > self._limit:
                yield reply
                reply, size = pb.Reply(), 0
            reply.results.results.append(result)
            size += result.ByteSize() + 8
        if size:
            yield reply


def _frameless_result(worker: int, answer: Answer) -> pb.Result:
    """The answer to a step or a reset, without the frame's `data`."""
    result = (
        pb.Result.FromString(answer[0])
        if isinstance(answer, list)
        else pb.Result(frame=pb.Frame(side=answer))
    )
    result.worker = worker
    return result


def _rows_in(side: bytes) -> list[Any]:
    """It builds no other value of the message, which may be large or hostile."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(side) + 1, max_array_len=0, max_map_len=0)
    unpacker.feed(side)
    with contextlib.suppress(ValueError, msgpack.UnpackException):
        for _ in range(unpacker.read_map_header()):
            if unpacker.unpack() == "rows":
                return [unpacker.unpack() for _ in range(unpacker.read_array_header())]
            unpacker.skip()
    return []


def _wrong_size(data: bytes, actions: Rows) -> str:
    return f"an action frame has {len(data)} bytes, but its layout has {len(actions.frame)}"
