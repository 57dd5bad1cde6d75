"""Stands in for a session's link where the server's relay drives the real one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from time import monotonic
from typing import Any

from agentclient.transport.links import SessionLink
from agentclient.transport.stream import Stream
from envserver.link.turns import ALL, ANY, REPLAY, SEQUENCE, STEP, Answer
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.rows import FramePair, allocate_frames
from envserver.wire.frames.tree import Tree
from envserver.wire.sockets.packets import Packets


class RelayedLink(SessionLink):
    """It has frames of its own, whose rows travel in packets."""

    def __init__(
        self, stream: Stream, worker_sizes: Sequence[int], timeout: float, max_message: int
    ) -> None:
        super().__init__(worker_sizes, timeout)
        self.packets = stream.packets = Packets(worker_sizes, max_message)
        self._stream = stream
        self._most_frame_bytes = len(worker_sizes) * max_message
        self._awaited: set[int] = set()
        self._arrived: dict[int, Answer] = {}
        self._deadline = 0.0

    def lay_out(self, layout: pb.Layout, observations: Tree, actions: Tree) -> None:
        super().lay_out(layout, observations, actions)
        self.packets.use_frames(self.actions, self.results)

    def _frames(self, layout: pb.Layout) -> FramePair:
        if max(layout.action_size, layout.result_size) > self._most_frame_bytes:
            raise WireError("the layout's frames are larger than the server's own limit")
        return allocate_frames(layout)

    def post(self, turn: int, messages: list[bytes | None], first_ready: bool = False) -> None:
        if workers := [worker for worker, each in enumerate(messages) if each is not None]:
            seconds = math.inf if turn == REPLAY else self._timeout
            if turn == SEQUENCE:  # The server holds each step to the timeout.
                seconds *= pb.Sequence.FromString(messages[workers[0]] or b"").steps
            self._deadline = max(self._deadline if self._awaited else 0, monotonic() + seconds)
            self._awaited.update(workers)
            with_rows = workers if turn == STEP else []
            self._stream.send(self.packets.write(with_rows, [turn, first_ready, messages]))

    def collect(self, which: int, until: float) -> list[Answer]:
        awaited, arrived = self._awaited, self._arrived

        def is_done() -> bool:
            while self.packets.bodies:
                self._take_in(self.packets.bodies.popleft())
            if which == ALL:
                return not awaited
            return bool(arrived or not awaited) if which == ANY else which not in awaited

        self._stream.wait_for(is_done, self._deadline, until)
        if awaited and self._stream.grpc.error:
            arrived.update({worker: [] for worker in awaited})
            awaited.clear()
        answers: list[Answer] = [None] * len(self.worker_sizes)
        for worker in [*arrived] if which < 0 else [which]:
            answers[worker] = arrived.pop(worker, None)
        return answers

    def _take_in(self, answers: Any) -> None:
        if type(answers) is not list:
            raise WireError("a packet holds no answers")
        for worker, answer in enumerate(answers):
            if answer is None:
                continue
            if worker not in self._awaited or not (
                type(answer) is bytes or (type(answer) is list and [*map(type, answer)] == [bytes])
            ):
                raise WireError("an answer is malformed, or was not asked for")
            self._awaited.remove(worker)
            self._arrived[worker] = answer

    def ready(self) -> bool:
        stream = self._stream
        stream.take_in()
        is_late = monotonic() > self._deadline
        return bool(self._arrived or self.packets.bodies or stream.grpc.error or is_late)

    def fileno(self) -> int:
        return (self._stream.socket or self._stream.grpc.waker).fileno()

    def drain(self) -> None:
        (self._stream.socket or self._stream.grpc.waker).drain()
