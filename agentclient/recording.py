"""A recording, as a user holds it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from envserver.recordings import files
from envserver.recordings.files import RecordingError as RecordingError
from envserver.text.escaping import printable
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values


class Recording:
    """How an environment's episode began, all that was done to it since, and a digest of what came.

    It may hold some episodes before that one too. Its length is the number of its steps.
    """

    def __init__(self, message: pb.Recording) -> None:
        self._message = message

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Recording:
        """Read a file. That imports and starts nothing."""
        with Path(path).open("rb") as file:
            recording = cls(files.from_bytes(file.read(files.MAX_BYTES + 1), os.fspath(path)))
        recording._require_plain_data(os.fspath(path))
        return recording

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to a file, whose name usually ends in .envrec."""
        self._require_plain_data("the recording")
        if len(data := files.to_bytes(self._message)) > files.MAX_BYTES:
            raise RecordingError(f"the recording is past the limit of {files.MAX_BYTES} bytes")
        Path(path).write_bytes(data)

    def _require_plain_data(self, name: str) -> None:
        """The worker of a drop-in vector would unpickle anything else."""
        try:
            for packed in {event.value for event in self._message.events} - {b""}:
                values.unpack_request(packed)
        except WireError as error:
            raise RecordingError(f"{name} holds something that is not plain data") from error

    def __len__(self) -> int:
        return files.count_steps(self._message.events)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<a recording of {len(self)} steps of {self.env}>"

    @property
    def env(self) -> str:
        """The name under which its server offered the environment."""
        return printable(self._message.name)

    @property
    def env_index(self) -> int:
        """The environment's place in its vector."""
        return self._message.env_index

    @property
    def seed(self) -> int | None:
        """That of its first reset, if it had one."""
        first = next(iter(self._values(pb.Event.RESET)), None)
        return first[0] if isinstance(first, list) and first else None

    @property
    def actions(self) -> list[Any]:
        """One for each step."""
        return self._values(pb.Event.STEP)

    @property
    def failure(self) -> str | None:
        """What went wrong at its end, if it comes from an error."""
        message = self._message
        return printable(message.failure.message) if message.HasField("failure") else None

    def _values(self, kind: int) -> list[Any]:
        return [values.unpack(each.value) for each in self._message.events if each.kind == kind]

    def _up_to(self, steps: int | None) -> pb.Recording:
        """Its events before the step of this number."""
        events = self._message.events
        starts = [at for at, each in enumerate(events) if each.kind == pb.Event.STEP]
        end = len(events) if steps is None or steps == len(starts) else starts[steps]
        return pb.Recording(events=events[:end])
