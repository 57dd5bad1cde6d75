"""One of a session's workers as its client sees it, over either transport."""

from __future__ import annotations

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
from agentclient.stream import StreamLink, fill
from envserver.wire import WireError, values
from envserver.wire import envserver_pb2 as pb
from envserver.wire.layout import view_slots
from envserver.wire.link import FRAME, PROTOBUF, Link, LinkClosedError
from envserver.wire.spaces import decode_space
from envserver.wire.tree import Tree


class Worker:
    """Takes one command at a time: `post` it, and later `finish` it."""

    link: Link | StreamLink

    def __init__(
        self,
        envs: range,
        spaces: tuple[Space[Any], Space[Any]],
        timeout: float,
        max_message: int,
        stop: Callable[[], pb.Failure],
    ) -> None:
        self.envs = envs
        self.observations, self.actions = map(Tree, spaces)
        self.deadline = 0.0
        self.death: RemoteError | None = None
        self._timeout = timeout
        self._max_message = max_message
        self._stop = stop

    def connect(self, link: Link | StreamLink, offer: pb.Worker) -> None:
        """Start to use a process: the first one, or a replacement."""
        self.link, self.pid, self.death = link, offer.pid, None
        self._map(offer.layout)

    def _map(self, layout: pb.Layout) -> None:
        frames = self.link.frames(layout.action_size, layout.result_size)
        self.slots = view_slots(layout, self.observations, self.actions, len(self.envs), frames)
        self._result_frame = frames[1]
        self._action_size = layout.action_size

    def take_place_of(self, other: Worker) -> None:
        """Go on as `other`, which holds the same environments in another session."""
        vars(self).update(vars(other))

    def disconnect(self) -> None:
        """Let go of the link and of every view of its memory."""
        for name in ("slots", "_result_frame"):
            self.__dict__.pop(name, None)
        if hasattr(self, "link"):
            self.link.close()

    def side(self, side: dict[str, Any]) -> bytes:
        """A step's side message, ready to post."""
        return self._within_limit(pack(side, "the action"), self._action_size)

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

    def post(self, kind: int, message: bytes) -> None:
        if self.death is None:
            self.link.post(kind, message)
        self.deadline = monotonic() + self._timeout

    def finish(self) -> bytes:
        """Wait for the answer: a result frame's side message, a command's values, or a view."""
        if self.death:
            raise unraised(self.death)
        link = self.link
        try:
            if link.wait(self.deadline):
                kind, message = link.take()
                return message if kind == FRAME else self._read(pb.Result.FromString(message))
        except LinkClosedError:
            pass
        raise self._failed(self._stop())

    def run(self, command: pb.Command) -> bytes:
        self.post(PROTOBUF, self.message(command))
        return self.finish()

    def _read(self, result: pb.Result) -> bytes:
        if result.HasField("failure"):
            raise self._failed(result.failure)
        if result.HasField("view"):
            return result.view.SerializeToString()
        if result.HasField("reshaped"):
            self.observations = Tree(decode_space(result.reshaped.observation_space))
            self.actions = Tree(decode_space(result.reshaped.action_space))
            self._map(result.reshaped.layout)
            if isinstance(self.link, StreamLink):
                fill(self._result_frame, result.frame.data)
        return result.frame.side if result.HasField("frame") else result.values

    def _failed(self, failure: pb.Failure) -> RemoteError:
        error = error_from(failure)
        if isinstance(error, EnvCrashedError | EnvTimeoutError):
            self.death = unraised(error)
        return error


def pack(value: object, what: str) -> bytes:
    try:
        return values.pack(value)
    except WireError as error:
        raise RefusedError(f"cannot send {what}: {error}") from None
