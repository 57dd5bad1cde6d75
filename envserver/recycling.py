"""Gives a leaky simulator a fresh process between two episodes, unseen by server and client.

The worker executes itself anew with the same link, and then takes the command that it was carrying
out a second time: the turn is still its own, so the command is still there. The new environment
gets the old one's random generator, so the next episode is the one that would have come anyway.
"""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from envserver.commands import Commands
from envserver.failures import RefusedError
from envserver.group import Transition
from envserver.offer import Plan
from envserver.sides import sendable
from envserver.window import Window
from envserver.wire import values
from envserver.wire.link import RECYCLES, Link


class Recycler:
    """Acts only if the plan has a memory limit, and so a single environment in this worker."""

    def __init__(
        self, plan: Plan, link: Link, commands: Commands, window: Window, descriptors: list[int]
    ) -> None:
        self._plan = plan
        self._link = link
        self._commands = commands
        self._window = window
        self._descriptors = descriptors
        self._directory = Path.cwd()
        if plan.max_memory is not None:
            commands.group.between_episodes = self._recycle_if_large

    def _size_if_too_large(self) -> str | None:
        if self._plan.max_memory is None:
            return None
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return f"{resident / 2**20:.0f} MiB" if resident > self._plan.max_memory else None

    def check_room(self) -> None:
        if size := self._size_if_too_large():
            raise RefusedError(f"a new worker takes {size}, which is past --max-worker-memory-mb")

    def _recycle_if_large(self, row: int, unreported: Transition | None) -> None:
        if not (size := self._size_if_too_large()):
            return
        print(f"envserver: renewing a worker of {size}", file=sys.stderr, flush=True)
        if unreported is not None:
            unreported = (*unreported[:4], sendable(unreported[4], "info", []))
        random = self._commands.group.envs[row].unwrapped.np_random
        with tempfile.TemporaryFile() as state:
            kept = [random, unreported, self._commands.attributes_set, self._window.state()]
            state.write(values.pack(kept))
            state.seek(0)
            with contextlib.suppress(Exception):
                self._commands.group.close()
                sys.stdout.flush()
            self._link.words[RECYCLES] += 1
            descriptors = [*self._descriptors, state.fileno()]
            for descriptor in descriptors:
                os.set_inheritable(descriptor, True)
            os.chdir(self._directory)
            os.execv(sys.executable, self._plan.command_line(descriptors))

    def resume(self, descriptor: int) -> None:
        with os.fdopen(descriptor, "rb") as state:
            random, unreported, attributes, watched = values.unpack(state.read())
        self._window.resume(watched)
        commands = self._commands
        commands.build()
        commands.attributes_set = attributes
        for name, value in attributes.items():
            commands.group.envs[0].set_wrapper_attr(name, value)
        commands.group.resume(0, random, unreported)
