"""Gives a leaky simulator a fresh process between two episodes, unseen by server and client.

The worker executes itself anew with the same link, and then takes the command that it was carrying
out a second time: the turn is still its own, so the command is still there. The new environment
gets the old one's random generator, so the next episode is the one that would have come anyway.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from envserver.link.block import RECYCLES
from envserver.link.ends import Link
from envserver.link.inheritance import Descriptors, command_line, contents_of, file_holding
from envserver.link.kernel import kernel
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values
from envserver.wire.encoding.spaces import decode_space
from envserver.wire.frames.codecs import Transition
from envserver.wire.plan import Plan
from envserver.worker.attributes import set_attribute
from envserver.worker.commands import Commands
from envserver.worker.errors import RefusedError, UnsendableError
from envserver.worker.frames.side_messages import sendable
from envserver.worker.loading.sources import require_unchanged
from envserver.worker.snapshots.forking import Snapshots

_SEED = "_last_seed"  # What a SimulatorEnv has in place of a generator.


class Stateful(Protocol):
    """A part of the worker with plain data to carry over."""

    def state(self) -> list[Any]: ...

    def resume(self, state: list[Any]) -> None: ...


class Recycler:
    """Acts only if the plan has a memory limit, and so a single environment in this worker."""

    def __init__(
        self,
        plan: Plan,
        descriptors: Descriptors,
        link: Link,
        commands: Commands,
        parts: Sequence[Stateful],
        snapshots: Snapshots,
    ) -> None:
        self.sources = plan.sources
        self._plan = plan
        self._descriptors = descriptors
        self._link = link
        self._commands = commands
        self._parts = parts
        self._snapshots = snapshots
        self._directory = Path.cwd()
        if plan.max_memory is not None:
            commands.group.between_episodes = self._recycle_if_large

    def _size_if_too_large(self) -> str | None:
        if self._plan.max_memory is None:
            return None
        resident = kernel.resident_bytes() or 0
        return f"{resident / 2**20:.0f} MiB" if resident > self._plan.max_memory else None

    def check_room(self) -> None:
        if size := self._size_if_too_large():
            raise RefusedError(f"a new worker takes {size}, which is past --max-worker-memory-mb")

    def _recycle_if_large(self, row: int, unreported: Transition | None) -> None:
        if not (size := self._size_if_too_large()):
            return
        try:
            require_unchanged(self.sources)
        except RefusedError as error:
            raise UnsendableError(row, f"cannot be recycled: {error}") from None
        print(f"envserver: recycling a worker of {size}", file=sys.stderr, flush=True)
        if unreported is not None:
            unreported = (*unreported[:4], sendable(unreported[4], "info", []))
        commands = self._commands
        kept = [
            *(commands.group.envs[row].unwrapped.np_random, unreported, commands.attributes_set),
            *(
                commands.shape.SerializeToString(),
                self.sources,
                [part.state() for part in self._stateful()],
            ),
            *(
                [*self._snapshots.children],
                getattr(commands.group.envs[row].unwrapped, _SEED, None),
            ),
        ]
        descriptors: Descriptors = {**self._descriptors, "state": file_holding(values.pack(kept))}
        with contextlib.suppress(Exception):
            commands.close()
            sys.stdout.flush()
        self._link.words(self._plan.worker)[RECYCLES] += 1
        for descriptor in descriptors.values():
            os.set_inheritable(descriptor, True)
        os.chdir(self._directory)
        os.execv(sys.executable, command_line(self._plan.offer.python, descriptors))

    def _stateful(self) -> list[Stateful]:
        return [*self._parts, *filter(None, [self._commands.recorder])]

    def resume(self, state: int) -> None:
        """Once the environment has been made again."""
        random, unreported, attributes, shape, self.sources, states, copies, seed = values.unpack(
            contents_of(state)
        )
        os.close(state)
        self._snapshots.take_over(copies)
        commands, known = self._commands, pb.Reshaped.FromString(shape)
        # The client's frames are those of the last episode, whatever a new environment would have.
        commands.lay_out((decode_space(known.observation_space), decode_space(known.action_space)))
        for part, own in zip(self._stateful(), states, strict=True):
            part.resume(own)
        commands.attributes_set = attributes
        for name, value in attributes.items():
            set_attribute(commands.group.envs[0], name, value)
        commands.group.envs[0].unwrapped.np_random = random
        if seed is not None:
            setattr(commands.group.envs[0].unwrapped, _SEED, seed)
        commands.group.state.resume(0, unreported)
