"""The loop of a sequence. Each of its steps is an ordinary one, and adds a record to the tape."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

import msgpack

from envserver.link.block import CLOSED, EXTRA_NANOSECONDS, SEQUENCE_STEP, WATCHED
from envserver.link.ends import Link
from envserver.link.saved_tape import SavedTape, pack_tape
from envserver.link.turns import DONE, STEP
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.tapes import recorded_slots, spans_of
from envserver.wire.plan import Kind, Plan
from envserver.worker.commands import Commands, parse
from envserver.worker.permits import Operation
from envserver.worker.sequences.actions import Action, actions_for


class SequenceRunner:
    def __init__(
        self,
        plan: Plan,
        link: Link,
        commands: Commands,
        step: Operation,
        show: Callable[[int, int], None],
    ) -> None:
        """`show` is told of each step while somebody watches."""
        self.saved_tape = SavedTape(link, plan.worker)
        self._plan, self._words = plan, link.words(plan.worker)
        self._commands, self._step, self._show = commands, step, show
        self._records: list[bytes] = []
        self._action: Action | None = None  # Of the step under way.

    def state(self) -> list[Any]:
        """For a worker that starts afresh in the middle of a step, and takes the command again."""
        return [self._records, self._action]

    def resume(self, state: list[Any]) -> None:
        self._records, self._action = state

    def run(self, message: bytes) -> bytes:
        try:
            self._take_steps(parse(pb.Sequence, message))
            self.saved_tape.clear()
            return pack_tape(len(self._records), self._records)
        finally:
            self._records, self._action = [], None

    def _take_steps(self, request: pb.Sequence) -> None:
        words, records, step, frames = self._words, self._records, self._step, self._commands.frames
        first, chosen = request.first + len(records), [self._action] if self._action else []
        actions = itertools.chain(
            chosen, actions_for(request, first + len(chosen), self._plan, self._commands)
        )
        spans = spans_of(recorded_slots(frames.slots, request.last_only))
        save = self.saved_tape.append if request.keeps_tape else None
        pack, is_single = msgpack.Packer().pack, self._plan.kind is Kind.SINGLE
        room = self._commands.room // 2 - sum(map(len, records))  # The rest is for the last record.
        began = monotonic_ns() - words[EXTRA_NANOSECONDS]
        for at in range(first, request.steps):
            words[SEQUENCE_STEP] = at + 1
            action_side, choice = self._action = next(actions)
            side = step(action_side)
            records.append(record := pack((b"".join(spans), side, choice)))
            if save:
                save(record)
            words[EXTRA_NANOSECONDS] = monotonic_ns() - began
            if words[WATCHED]:
                self._show(STEP, DONE)
            room -= len(record)
            if room < 0 or words[CLOSED] or (is_single and any(frames.outcome_of(0)[1:])):
                break
