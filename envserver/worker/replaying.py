"""A worker's replays: of recordings that its client gives, or of what a failed worker had done."""

from __future__ import annotations

from time import monotonic_ns
from typing import Any

from envserver.link.block import CLOSED, EXTRA_NANOSECONDS, ROW
from envserver.link.ends import Link
from envserver.recordings.excerpts import Events, excerpt
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.codecs import Transition
from envserver.wire.plan import Kind, Plan
from envserver.worker import packing
from envserver.worker.commands import Commands, parse
from envserver.worker.errors import RefusedError
from envserver.worker.frames.frames import check_rows
from envserver.worker.recording.player import Player
from envserver.worker.recording.recorder import Recorder

_AUTORESET = pb.Event(kind=pb.Event.AUTORESET, value=b"\x92\xc0\xc0")  # No seed and no options.


class Replayer:
    def __init__(self, plan: Plan, link: Link, commands: Commands) -> None:
        self._plan, self._words, self._commands = plan, link.words(plan.worker), commands

    def run(self, message: bytes) -> bytes | pb.Result:
        request, recorder = parse(pb.Replay, message), self._commands.require_recorder()
        self._began = monotonic_ns()
        if request.HasField("recover"):
            return self._recover(request, recorder)
        rows = check_rows(request.rows[:], self._commands.group.rows)
        if len(request.recordings) != len(rows):
            raise RefusedError(f"expected a recording for each of {len(rows)} environments")
        given = {row: [*each.events] for row, each in zip(rows, request.recordings, strict=True)}
        recorder.before_replay(given)
        latest = {row: self._play(row, events, recorder) for row, events in given.items()}
        answer = self._commands.write_replayed(latest)
        recorder.after_command()
        return answer

    def _play(self, row: int, events: Events, recorder: Recorder) -> Transition:
        commands, words, group = self._commands, self._words, self._commands.group
        player = Player(group.envs[row], row, commands.reach, recorder.uses_globals)
        at_once = [_AUTORESET] * (self._plan.autoreset == pb.Vector.SAME_STEP)
        for event in events + at_once:
            if words[CLOSED]:
                raise RefusedError("the session has ended")
            words[ROW] = row + 1
            player.play(event)
            words[EXTRA_NANOSECONDS] = monotonic_ns() - self._began  # Each has the whole timeout.
        words[ROW] = 0
        if player.latest is None:
            raise RefusedError("the recording holds no reset that succeeded")
        group.go_on_from_replay(row, player.has_ended and self._plan.kind is not Kind.SINGLE)
        return player.latest

    def _recover(self, request: pb.Replay, recorder: Recorder) -> bytes:
        """Returns the rows that it could not replay, which report a truncation."""
        commands, journal = self._commands, request.journal or recorder.writer.read()
        rows = [row for row in commands.group.rows if row not in request.hopeless]
        known, latest = excerpt(journal, rows, request.serial), dict[int, Any]()
        for row, events in known.items():
            try:
                latest[row] = self._play(row, events, recorder)
            except Exception:
                self._words[ROW] = 0
        lost = [row for row in commands.group.rows if row not in latest]
        for attribute in request.attributes:
            if {*attribute.rows} <= {*lost}:
                commands.reach(attribute)
        commands.recover(request.recover, lost)
        if latest:
            commands.write_replayed(latest)
        recorder.take_over({row: known[row] for row in latest}, request.serial)
        return packing.pack(lost)
