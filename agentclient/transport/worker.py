"""One of a session's workers as its client sees it, over any transport."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from time import monotonic
from typing import Any

from gymnasium import Space

from agentclient.errors import (
    EnvCrashedError,
    EnvTimeoutError,
    RefusedError,
    RemoteError,
    error_from,
    unraised,
)
from agentclient.transport.relayed_link import RelayedLink, fill
from envserver.link.ends import FramePair, Link, LinkClosedError
from envserver.link.turns import COMMAND, RESULT
from envserver.text.escaping import one_line
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.objects import Encoding
from envserver.wire.encoding.spaces import decode_space
from envserver.wire.frames.layout import Slots, view_slots
from envserver.wire.frames.tree import Tree


class Worker:
    """Takes one command at a time: `post` it, and later `finish` it."""

    slots: Slots  # Of its own frames.
    lock_slots: Slots  # Its rows of the session's frames, where there are lock steps.
    answer_slots: Slots  # Whichever of the two holds its last answer.
    shape: pb.Reshaped  # A single environment's spaces and layout, as last described.

    def __init__(
        self,
        envs: range,
        spaces: tuple[Space[Any], Space[Any]],
        timeout: float,
        max_message: int,
        stop: Callable[[], pb.Failure],
        may_reshape: bool,
        encoding: Encoding,
    ) -> None:
        self.envs = envs
        self.encoding = encoding
        self.observations, self.actions = map(Tree, spaces)
        self.pid = 0
        self.deadline = 0.0
        self.death: RemoteError | None = None
        self._timeout = timeout
        self._max_message = max_message
        self._stop = stop
        self._may_reshape = may_reshape

    def connect(self, link: Link | RelayedLink, index: int) -> None:
        self._session_link, self.link = link, link.link_to(index)

    def use_frames(self, layout: pb.Layout, frames: FramePair) -> None:
        self.slots = view_slots(layout, self.observations, self.actions, len(self.envs), frames)
        self.answer_slots = self.slots
        self._action_size = layout.action_size

    def take_place_of(self, other: Worker) -> None:
        """Go on as `other`, which holds the same environments in another session."""
        vars(self).update(vars(other))

    def disconnect(self) -> None:
        """Let go of every view of the link's memory."""
        for name in ("slots", "lock_slots", "answer_slots", "link", "_session_link"):
            self.__dict__.pop(name, None)

    def side(self, side: dict[str, Any]) -> bytes:
        """A step's side message, ready to post."""
        return self._within_limit(pack(self.encoding, side, "the action"), self._action_size)

    def message(self, command: pb.Command) -> bytes:
        """Any other command, ready to post."""
        return self._within_limit(command.SerializeToString(), 0)

    def _within_limit(self, message: bytes, frame_size: int) -> bytes:
        if (size := len(message) + frame_size) > self._max_message:
            raise RefusedError(
                f"a request of {size} bytes is past the server's limit of {self._max_message}; "
                "raise its --max-message-mb"
            )
        return message

    def post(self, turn: int, message: bytes) -> None:
        if self.death is None:
            self.link.post(turn, message)
        self.deadline, self.answer_slots = monotonic() + self._timeout, self.slots

    def join_lock_step(self, deadline: float) -> None:
        """Its session has posted a lock step, of which `finish` is to take this worker's part."""
        self.link.join_lock_step()
        self.deadline, self.answer_slots = deadline, self.lock_slots

    def finish(self) -> bytes:
        """Wait for the answer: a result frame's side message, a command's values, or a view."""
        if self.death:
            raise unraised(self.death)
        link = self.link
        try:
            if link.wait(self.deadline):
                turn, message = link.take()
                return self._read(pb.Result.FromString(message)) if turn == RESULT else message
        except LinkClosedError:
            pass
        raise self._failed(self._stop())

    def run(self, command: pb.Command) -> bytes:
        self.post(COMMAND, self.message(command))
        return self.finish()

    def _read(self, result: pb.Result) -> bytes:
        if result.HasField("failure"):
            raise self._failed(result.failure)
        if result.HasField("view"):
            return result.view.SerializeToString()
        for warning in result.warnings:
            warnings.warn(one_line(warning), stacklevel=1)
        if result.HasField("reshaped"):
            frames = self.reshape(result.reshaped)
            if isinstance(self._session_link, RelayedLink):
                fill(frames[1], result.frame.data)
        return result.frame.side if result.HasField("frame") else result.values

    def reshape(self, shape: pb.Reshaped) -> FramePair:
        if not self._may_reshape:
            raise WireError("a vector's spaces cannot change")
        self.observations = Tree(decode_space(shape.observation_space, self._max_message))
        self.actions = Tree(decode_space(shape.action_space, self._max_message))
        frames, _ = self._session_link.lay_out(shape.layout, [shape.layout], single=True)
        self.use_frames(shape.layout, frames)
        self.lock_slots, self.shape = self.slots, shape
        return frames

    def _failed(self, failure: pb.Failure) -> RemoteError:
        error = error_from(failure)
        if isinstance(error, EnvCrashedError | EnvTimeoutError):
            self.death = unraised(error)
        return error


def pack(encoding: Encoding, value: object, what: str) -> bytes:
    try:
        return encoding.pack(value)
    except WireError as error:
        raise RefusedError(f"cannot send {what}: {error}") from None
