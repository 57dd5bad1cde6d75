"""A simulator that is a program of its own, and is started again whenever it has finished."""

from __future__ import annotations

import math
import os
import shlex
import shutil
import tempfile
from pathlib import Path
from time import monotonic

from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.failures import how_it_ended
from envserver.wire.plan import MARK_VARIABLE, Plan, scratch_prefix
from envserver.worker.errors import RefusedError, SimulatorError
from envserver.worker.simulators.channel import Channel, require_version
from envserver.worker.simulators.messages import HEADER
from envserver.worker.simulators.process import Process

_CONNECT_SECONDS = 30.0
_CLOSE_SECONDS = 10.0
_FIRST_READ_BYTES = 2**16


def read_command(text: str) -> list[str]:
    """Its words. Those that name files become absolute, as the program runs in another folder."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise RefusedError(f"the command cannot be read: {error}") from None
    if not words or "=" in words[0] or {*words} & {"&&", "||", ";", "|", "<", ">", ">>", "&"}:
        raise RefusedError("--exec takes a program and its arguments; put the rest in a script")
    if not (program := shutil.which(Path(words[0]).expanduser() if "~" in words[0] else words[0])):
        hint = f"; did you mean ./{words[0]}?" if shutil.which(f"./{words[0]}") else ""
        raise RefusedError(f"there is no program {words[0]} that can be run{hint}")
    files = {word for word in words[1:] if {*word} & {*"./"} and os.path.exists(word)}  # noqa: PTH110
    return [
        str(Path(each).absolute()) if each in files | {program} else each
        for each in [program, *words[1:]]
    ]


class Program(Channel):
    def __init__(self, command: list[str], plan: Plan, variables: dict[str, str]) -> None:
        self._command, self._plan = command, plan
        # A little less than the session's, after which the host would end this worker unheard.
        timeout = self._timeout = plan.timeout or math.inf
        self._seconds = timeout - min(timeout / 10, 0.5)
        # The host removes the folder if this worker is killed.
        self._folder = Path(
            tempfile.mkdtemp(prefix=scratch_prefix(os.environ.get(MARK_VARIABLE, "")))
        )
        (self._folder / "scratch").mkdir()
        self._variables = {"ENVSERVER_ORIGIN": str(Path.cwd()), **variables}
        self._variables["PWD"] = str(self._folder / "scratch")
        self._process: Process | None = None
        self._introduction = b"", b""  # Its arguments, and the description that they led to.
        self._may_finish = False  # It has played an episode, or a part of one.
        self._has_failed = False  # It has said so, and may now exit with any code.

    def _exchange(self, kind: str, data: bytes) -> tuple[int, bytes]:
        deadline = monotonic() + self._seconds
        try:
            if kind == "A":
                answer = self._start(data, deadline)
                self._introduction = data, answer[1]
            elif kind == "R":
                answer = self._reset(data, deadline)
            elif self._process:
                answer = self._talk(kind, data, deadline)
            else:
                return ord("E"), b"its program has ended; reset it to start another"
        except TimeoutError:
            why = f": no answer in {self._timeout:g} s, so its program was ended"
            raise self._ended(pb.Failure.TIMED_OUT, "timed out", why) from None
        except EOFError:
            raise self._gone(self._end(deadline), kind) from None
        return answer

    def _start(self, arguments: bytes, deadline: float) -> tuple[int, bytes]:
        debug, self._may_finish = self._plan.debug, False
        try:
            self._process = Process(self._command, self._folder, self._variables, debug)
        except OSError as error:
            raise SimulatorError(pb.Failure.RAISED, "failed", f": {error}") from None
        seconds = math.inf if debug else min(_CONNECT_SECONDS, self._seconds)
        try:
            self._process.accept(min(monotonic() + seconds, deadline))
        except TimeoutError:
            why = f": its program did not call envserver_connect within {seconds:.0f} s"
            raise self._ended(pb.Failure.TIMED_OUT, "timed out", why) from None
        kind, version = self._receive(deadline)
        if kind != ord("V") or len(version) != 4:
            raise WireError("its first message is not its version")
        require_version(int.from_bytes(version, "little"))
        return self._talk("A", arguments, deadline)

    def _reset(self, data: bytes, deadline: float) -> tuple[int, bytes]:
        if self._process:
            may_finish, self._may_finish = self._may_finish, True
            try:
                return self._talk("R", data, deadline)
            except EOFError:
                if not may_finish or (self._end(deadline) != 0 and not self._has_failed):
                    raise
        arguments, description = self._introduction
        kind, found = self._start(arguments, deadline)
        if kind == ord("E"):
            return kind, found
        if found != description:
            raise WireError("when it was started again, it described itself differently")
        return self._reset(data, deadline)

    def _talk(self, kind: str, data: bytes, deadline: float) -> tuple[int, bytes]:
        assert self._process is not None
        self._process.send(HEADER.pack(ord(kind), len(data)) + data)
        answer = self._receive(deadline)
        self._has_failed = answer[0] == ord("E")
        return answer

    def _receive(self, deadline: float) -> tuple[int, bytes]:
        assert self._process is not None
        received, size = bytearray(), HEADER.size
        while len(received) < size:
            received += self._process.receive(
                max(size - len(received), _FIRST_READ_BYTES), deadline
            )
            if len(received) >= HEADER.size:
                kind, length = HEADER.unpack_from(received)
                size = HEADER.size + length
                if kind > 127 or length > self._plan.max_message or len(received) > size:
                    raise WireError(f"it wrote what is no message: {bytes(received[:24])!r}")
        return kind, bytes(received[HEADER.size :])

    def _end(self, deadline: float) -> int | None:
        assert self._process is not None
        return self._process.end(min(deadline - monotonic(), 3600))

    def _gone(self, code: int | None, kind: str) -> SimulatorError:
        verb, why = ("hung up", " and did not exit") if code is None else how_it_ended(code)
        if code == 0 and kind == "S":
            why += ", but its last exchange neither terminated nor truncated the episode"
        elif code == 0 and kind == "A":
            why += " before it had connected and described itself"
        crash = self._ended(pb.Failure.CRASHED, verb, why)
        crash.signal = max(-(code or 0), 0)
        return crash

    def broken(self, error: WireError) -> SimulatorError:
        return self._ended(pb.Failure.RAISED, "broke the protocol", f": {error}")

    def _ended(self, kind: pb.Failure.Kind, verb: str, why: str) -> SimulatorError:
        process, self._process = self._process, None
        if process:
            process.end(0)
            why += f". Its output ends:\n{output}" if (output := process.last_output()) else ""
        return SimulatorError(kind, verb, why)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.end(min(_CLOSE_SECONDS, self._seconds))
        shutil.rmtree(self._folder, ignore_errors=True)
