"""The process of `agentclient replay`.

It is given a Plan, the recording's file, and a file in which to say how far it has come, as a
`Progress`. That outlives a crash.
"""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import os
import pdb
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from envserver.link.block import ROW
from envserver.recordings import files
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Plan
from envserver.wire.program import Program
from envserver.worker.attributes import Access
from envserver.worker.errors import DifferenceError, SimulatorError
from envserver.worker.explaining import explain
from envserver.worker.loading.loader import Loader
from envserver.worker.recording.player import Player


def main() -> None:
    plan, recording = Plan.from_json(sys.argv[1]), files.from_bytes(Path(sys.argv[2]).read_bytes())
    replay = _Replay(plan, recording, Path(sys.argv[3]), debugger=sys.argv[4])
    del sys.argv[1:]
    faulthandler.enable()
    replay.run()


class _Replay:
    def __init__(self, plan: Plan, recording: pb.Recording, path: Path, debugger: str) -> None:
        self._plan, self._recording, self._uses_pdb = plan, recording, debugger == "pdb"
        self._file, self._progress = os.open(path, os.O_WRONLY), pb.ReplayProgress()

    def _report(self) -> None:
        data = self._progress.SerializeToString()
        os.pwrite(self._file, len(data).to_bytes(4, "little") + data, 0)
        if self._plan.timeout:  # It prints the stack, and ends the process.
            faulthandler.dump_traceback_later(self._plan.timeout, exit=True)

    def run(self) -> None:
        with contextlib.ExitStack() as stack:
            try:
                self._report()
                env = Loader(self._plan, Program()).make(0)
                stack.callback(env.close)
                self._play(env)
            except Exception as error:
                when = "in the replay" if self._progress.is_made else "while it was being made"
                self._progress.failure.CopyFrom(explain(error, self._plan, {ROW: 1}, when))
                self._report()
                if self._uses_pdb and not isinstance(error, SimulatorError):
                    print(self._progress.failure.traceback, flush=True)
                    pdb.post_mortem(error.__traceback__)
            self._progress.has_finished = True
            self._report()

    def _play(self, env: Any) -> None:
        progress, events = self._progress, self._recording.events
        player = Player(env, 0, functools.partial(self._reach, env), with_globals=True)
        moves = [at for at, each in enumerate(events) if each.kind != pb.Event.AUTORESET]
        # A crash or a hang leaves no frames to look at afterwards.
        stops = self._uses_pdb and self._recording.failure.kind != pb.Failure.RAISED
        progress.is_made = True
        for at, event in enumerate(events):
            progress.steps, progress.is_at_end = player.steps, at >= moves[-1]
            self._report()
            try:
                if stops and at == moves[-1]:
                    _stop_inside(env, event, functools.partial(player.play, event))
                else:
                    player.play(event)
            except DifferenceError as error:
                progress.difference = progress.difference or str(error)

    def _reach(self, env: Any, command: pb.Attribute) -> None:
        access = Access(command, self._plan)
        access.reach(env, access.arguments(1)[0])


def _stop_inside(env: Any, event: pb.Event, play: Callable[[], None]) -> None:
    """In the environment's own method, past its wrappers."""
    names = {pb.Event.STEP: "step", pb.Event.RESET: "reset"}
    name, innermost = names.get(event.kind, event.name), env.unwrapped
    if not callable(method := getattr(innermost, name, None)):
        pdb.runcall(play)
        return
    vars(innermost)[name] = functools.partial(pdb.runcall, method)
    try:
        play()
    finally:
        del vars(innermost)[name]
