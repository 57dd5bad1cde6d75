"""One of a session's workers as its client sees it, over any transport."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agentclient.errors import (
    EnvCrashedError,
    EnvTimeoutError,
    RefusedError,
    RemoteError,
    TooLargeError,
    error_from,
    unraised,
)
from agentclient.transport.links import SessionLink
from envserver.link.turns import COMMAND, Answer, for_one
from envserver.recordings.mirrors import Mirror
from envserver.text.escaping import one_line
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.objects import Encoding
from envserver.wire.encoding.spaces import decode_space
from envserver.wire.frames.tree import Tree


@dataclass(eq=False)
class Worker:
    link: SessionLink
    index: int  # In its session.
    envs: range
    pid: int
    observations: Tree
    actions: Tree
    shape: pb.Reshaped | None  # A single environment's spaces and layout, as last described.
    encoding: Encoding
    max_message: int
    action_size: int  # Its share of the action frame.
    stop: Callable[[], pb.Failure]  # Has the host end it, and say why it did not answer.
    death: RemoteError | None = None
    salvaged: bytes = b""  # The tape that came with its last failure, until somebody takes it.
    serial: int = 0  # Of its journal, as far as its answers have come. Recovery counts them.
    mirror: Mirror = field(default_factory=Mirror)

    def take_place_of(self, other: Worker) -> None:
        """Go on as `other`, which holds the same environments in another session."""
        vars(self).update(vars(other), envs=self.envs, serial=self.serial, mirror=self.mirror)

    def side(self, side: dict[str, Any]) -> bytes:
        """A step's side message, ready to post."""
        return self._within_limit(pack(self.encoding, side, "the action"), self.action_size)

    def message(self, command: pb.Command | pb.Reset | pb.Sequence | pb.Replay) -> bytes:
        """Any other message, ready to post."""
        return self._within_limit(command.SerializeToString(), 0)

    def _within_limit(self, message: bytes, frame_size: int) -> bytes:
        self.require_room("a request", len(message) + frame_size)
        return message

    def require_room(self, what: str, size: int) -> None:
        if size > self.max_message:
            raise TooLargeError.of(what, size, self.max_message)

    def exchange(self, turn: int, message: bytes) -> bytes:
        """Post to this worker alone, and `read` its answer."""
        if self.death:
            raise unraised(self.death)
        self.link.post(turn, for_one(self.index, len(self.link.worker_sizes), message))
        return self.read(self.link.collect(self.index, math.inf)[self.index])

    def run(self, command: pb.Command) -> bytes:
        return self.exchange(COMMAND, self.message(command))

    def read(self, answer: Answer) -> bytes:
        """A frame's side message, a command's values, a tape or a view. A failure is raised."""
        if isinstance(answer, bytes):
            return answer
        if self.death:
            raise unraised(self.death)
        result = pb.Result.FromString(answer[0]) if answer else pb.Result(failure=self.stop())
        if result.journal_news:
            self.mirror.take_in(result.journal_news)
        if result.HasField("failure"):
            error, self.salvaged = error_in(result.failure, self.encoding), result.failure.tape
            if isinstance(error, EnvCrashedError | EnvTimeoutError):
                self.death = unraised(error)
            elif isinstance(error, RefusedError) and result.failure.HasField("serial"):
                self.serial = result.failure.serial  # A sequence may have taken steps first.
            raise error
        for warning in result.warnings:
            warnings.warn(one_line(warning), stacklevel=1)
        if result.HasField("reshaped"):
            self.reshape(result.reshaped, result.frame.data)
        return result.view.SerializeToString() if result.HasField("view") else result.frame.side

    def reshape(self, shape: pb.Reshaped, results: bytes = b"") -> None:
        """A relay sends the `results` that are in the new layout."""
        if self.shape is None or len(results) not in (0, shape.layout.result_size):
            raise WireError("new spaces have come for a vector, or with a frame that does not fit")
        self.observations = Tree(decode_space(shape.observation_space, self.max_message))
        self.actions = Tree(decode_space(shape.action_space, self.max_message))
        self.link.lay_out(shape.layout, self.observations, self.actions)
        self.link.results.frame[: len(results)] = results
        self.shape, self.action_size = shape, shape.layout.action_size


def error_in(failure: pb.Failure, encoding: Encoding) -> RemoteError:
    return error_from(failure, encoding.unpack if encoding.has_objects else None)


def pack(encoding: Encoding, value: object, what: str) -> bytes:
    try:
        return encoding.pack(value)
    except WireError as error:
        raise RefusedError(f"cannot send {what}: {error}") from None
