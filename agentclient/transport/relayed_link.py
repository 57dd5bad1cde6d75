"""Stands in for a session's link where the server drives the real one on our behalf."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from agentclient.transport.stream import Stream
from envserver.link.ends import FramePair
from envserver.link.turns import RESULT, SIDE, STEP
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.messages import NO_FRAME, Parts, bundle, with_frame, within_limit

_FIRST_READY = pb.Commands(first_ready=True).SerializeToString()
_FIRST_WAIT_MILLISECONDS = 50  # Before a lock step has the stream look at its deadline.


class RelayedLink:
    """It has frames of its own, and those methods of Link and Turns that a client uses."""

    def __init__(self, stream: Stream, max_message: int) -> None:
        self.stream = stream
        self.frames: list[FramePair] = []  # Each worker's.
        self.commands: list[Parts] = []  # Posted, and not yet flushed.
        self.locked: set[int] = set()  # Workers whose answer to a lock step has not been taken.
        self._max_message = max_message
        self._actions = NO_FRAME

    def fits(self, layout: pb.Layout) -> bool:
        return max(layout.action_size, layout.result_size) <= self._max_message

    def lay_out(
        self, session: pb.Layout, workers: Sequence[pb.Layout], single: bool
    ) -> list[FramePair]:
        if not all(map(self.fits, workers)):
            raise WireError("the layout's frames are larger than the server's own limit")
        self.frames = [*map(_allocate, workers)]
        shared = self.frames[0] if single else _allocate(session if self.fits(session) else None)
        self._actions = shared[0]
        self.stream.receive_lock_steps_in(shared[1])
        return [shared, *self.frames]

    def link_to(self, worker: int) -> RelayedWorkerLink:
        return RelayedWorkerLink(self, worker)

    def post_all(self, turn: int) -> None:
        """The only turn that travels so is LOCK_STEP."""
        self.stream.send_lock_step(self._actions)

    def collect_all(self, deadline: float) -> Sequence[bytes] | None:
        stream = self.stream
        if stream.sides is None and not stream.results and (socket := stream.socket):
            if (rest := socket.wait(_FIRST_WAIT_MILLISECONDS)) is None:
                stream.empty(socket)
            else:
                stream.sides = stream.unpack_sides(rest)
        if stream.sides is None:
            stream.wait_for(self._has_sides, deadline)
        if stream.sides and len(stream.sides) != len(self.frames):
            raise WireError("a lock step has side messages for another number of workers")
        return None if stream.results else stream.sides

    def _has_sides(self) -> bool:
        return self.stream.sides is not None

    def flush(self, first_ready: bool) -> None:
        """Send the posted commands, in one message if they fit."""
        commands, self.commands = self.commands, []
        runs = list(within_limit(commands, self._max_message))
        # The server must read on, and not wait for one run's results before it starts the next.
        first_ready |= len(runs) > 1
        if first_ready:
            self.stream.read_in_background()
        for run in runs:
            self.stream.send(bundle(run, _FIRST_READY if first_ready else b""))

    def close(self) -> None:
        """The stream is the session's to close."""
        self.frames, self._actions = [], NO_FRAME


class RelayedWorkerLink:
    """As WorkerLink."""

    def __init__(self, link: RelayedLink, worker: int) -> None:
        self._link, self._stream, self._worker = link, link.stream, worker
        self._fields = pb.Command(worker=worker).SerializeToString()
        self.fileno, self.drain = link.stream.fileno, link.stream.drain

    def post(self, turn: int, message: bytes) -> None:
        link = self._link
        if turn == STEP:
            link.commands.append(with_frame(self._fields, link.frames[self._worker][0], message))
        else:
            link.commands.append([self._fields, message])

    def join_lock_step(self) -> None:
        self._link.locked.add(self._worker)

    def _answered(self) -> bool:
        if self._worker in self._link.locked:
            return self._stream.sides is not None
        return self._worker in self._stream.results

    def ready(self) -> bool:
        return self._answered() or self._stream.error is not None

    def gone(self) -> bool:
        """Only an answer would tell."""
        return False

    def set_asleep(self, asleep: bool) -> None:
        """The stream wakes its reader by itself."""

    def wait(self, deadline: float) -> bool:
        if self._link.commands:
            self._link.flush(first_ready=False)
        self._stream.wait_for(self._answered, deadline)
        return True

    def take(self) -> tuple[int, bytes]:
        if not self._answered():
            raise self._stream.give_up()
        result = self._stream.results.pop(self._worker, None)
        locked = self._worker in self._link.locked
        self._link.locked.discard(self._worker)
        if result is None:
            return SIDE, self._stream.sides[self._worker] if self._stream.sides else b""
        if not result.HasField("frame") or result.HasField("reshaped"):
            return RESULT, result.SerializeToString()
        if not locked:
            fill(self._link.frames[self._worker][1], result.frame.data)
        return (
            (RESULT, result.SerializeToString()) if result.warnings else (SIDE, result.frame.side)
        )


def _allocate(layout: pb.Layout | None) -> FramePair:
    """With NumPy's allocator, which leaves the pages of a frame that is never used untouched."""
    sizes = (layout.action_size, layout.result_size) if layout else (0, 0)
    actions, results = (np.zeros(size, np.uint8).data for size in sizes)
    return actions, results


def fill(frame: memoryview, data: bytes) -> None:
    if len(data) != len(frame):
        raise WireError(f"a result frame has {len(data)} bytes, but its layout has {len(frame)}")
    frame[:] = data
