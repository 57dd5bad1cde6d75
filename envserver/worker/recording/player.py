"""Does a recording's events to one environment, and compares the results."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from envserver.recordings.digests import difference
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.tree import Tree
from envserver.worker import packing
from envserver.worker.errors import DifferenceError, RefusedError
from envserver.worker.groups.group import reset
from envserver.worker.recording.digesting import digest_of
from envserver.worker.recording.generators import put_generators

_VERBS = {pb.Event.SET: pb.Attribute.SET, pb.Event.CALL: pb.Attribute.CALL}


class Player:
    """One replay.

    Attributes:
        latest: The last result, as `step` would give it.
        steps: How many it has taken.
    """

    def __init__(
        self, env: Any, row: int, reach: Callable[[pb.Attribute], Any], with_globals: bool
    ) -> None:
        """`reach` carries out a command with the checks that a client's gets."""
        self.latest: Transition | None = None
        self.steps = 0
        self.has_ended = False
        self._env, self._row, self._reach, self._with_globals = env, row, reach, with_globals
        self._generators: Any = None  # For the next reset.
        self._observations = Tree(env.observation_space)

    def play(self, event: pb.Event) -> None:
        """It raises DifferenceError once the event is done, so that one may go on regardless."""
        if event.is_earlier:
            if self.latest is None:  # Otherwise it has been done in its own place.
                with contextlib.suppress(Exception):  # It may need an episode to be under way.
                    self._do(event)
            return
        try:
            result = self._do(event)
        except RefusedError:
            raise
        except Exception:
            if not event.raised:
                raise
            return
        if result and event.digest:
            is_reset, found = event.kind != pb.Event.STEP, digest_of(self._observations, result)
            if what := difference(event.digest, found, is_reset):
                step = self.steps - (not is_reset)
                where = f"the reset before step {step}" if is_reset else f"step {step}"
                raise DifferenceError(step, f"{where} gave {what}")

    def _do(self, event: pb.Event) -> Transition | None:
        if event.kind == pb.Event.BEGIN:
            self._generators = packing.unpack(event.value)
        elif event.kind == pb.Event.STEP:
            action, self.steps = packing.unpack(event.value), self.steps + 1
            result: Transition = self._env.step(action)
            self.latest, self.has_ended = result, bool(result[2] or result[3])
            return result
        elif event.kind == pb.Event.RESET or (event.kind == pb.Event.AUTORESET and self.has_ended):
            return self._reset(event)
        elif event.kind in _VERBS:
            verb = _VERBS[event.kind]
            given = b"\x91" + event.value if verb == pb.Attribute.SET else event.value  # A list.
            self._reach(pb.Attribute(rows=[self._row], name=event.name, verb=verb, arguments=given))
        elif event.kind != pb.Event.AUTORESET:
            raise RefusedError(f"this release knows no event of the kind {event.kind}")
        return None

    def _reset(self, event: pb.Event) -> Transition:
        match packing.unpack(event.value):
            case [seed, options]:
                generators, self._generators = self._generators, None
            case _:
                raise RefusedError("a recording's reset lacks its seed and its options")
        if generators is not None:
            put_generators(self._env, generators, self._with_globals)
        observation, info = reset(self._env, seed, options)
        if self._observations.space is not self._env.observation_space:
            self._observations = Tree(self._env.observation_space)
        self.latest, self.has_ended = (observation, 0.0, False, False, info), False
        return self.latest
