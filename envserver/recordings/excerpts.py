"""One environment's events, out of its worker's journal."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgpack

from envserver.recordings import entries, files
from envserver.recordings.digests import CHECKSUM_BYTES, ends_episode
from envserver.recordings.entries import Form, as_msgpack, read_entries
from envserver.wire import ENVELOPE_BYTES
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import markers
from envserver.wire.plan import Plan

Events = list[pb.Event]

_NIL = msgpack.packb(None)
_OPENING = (entries.STEP, entries.RESET, entries.COMMAND)
_SUCCEEDING = (entries.RESULTS, entries.DIGESTS, entries.DONE)


def excerpt(
    journal: bytes, rows: Sequence[int], serial: int | None = None, with_unfinished: bool = False
) -> dict[int, Events]:
    """The events of those of these rows whose beginning the journal still holds.

    Args:
        serial: Stop after so many operations, which are those that a client has heard of.
        with_unfinished: Add what was under way at the journal's end.
    """
    reader = _Reader(rows, serial)
    with contextlib.suppress(ValueError, LookupError, TypeError):  # A wild pointer wrote into it.
        if reader.read(journal):
            if with_unfinished:
                reader.take_unfinished()
            return {row: each.events for row, each in reader.histories.items() if each.events}
    return {}


def add_recording(failure: pb.Failure, plan: Plan, journal: bytes | None) -> None:
    """Of the environment at fault, or the worker's first. Without a journal, it was being made."""
    is_an_environments = failure.kind in (failure.RAISED, failure.CRASHED, failure.TIMED_OUT)
    if not (plan.own_client and is_an_environments):
        return
    row = max(failure.env_index - plan.first_env, 0)
    events = excerpt(journal, [row], with_unfinished=True).get(row) if journal else []
    if events is not None:
        recording = files.recording_of(plan, row, events)
        for name in ("kind", "message", "traceback", "signal"):
            setattr(recording.failure, name, getattr(failure, name))
        data, room = files.to_bytes(recording), plan.max_message - failure.ByteSize()
        if len(data) <= min(room - ENVELOPE_BYTES, files.MAX_BYTES):
            failure.recording = data


@dataclass
class _History:
    events: Events = field(default_factory=list)  # Empty until a beginning is known.
    beginning: Events = field(default_factory=list)  # For its next reset,
    seed: bytes = _NIL  # and that one's seed.
    awaits_reset: bool = False

    def add(self, event: pb.Event) -> None:
        if self.events:
            self.events.append(event)

    def add_reset(self, options: bytes, digest: bytes, kind: Any = pb.Event.RESET) -> None:
        """The episodes since the beginning before this one stay, and would show hidden state."""
        if self.beginning:
            starts = [at for at, each in enumerate(self.events) if each.kind == pb.Event.BEGIN]
            earlier = self.events[starts[-1] :] if starts else []
            self.events = ([] if self.beginning[0].stands_alone else earlier) + self.beginning
        value = b"\x92" + self.seed + options  # A list of the two.
        self.add(pb.Event(kind=kind, value=value, digest=digest[:CHECKSUM_BYTES]))
        self.beginning, self.seed, self.awaits_reset = [], _NIL, False


class _Reader:
    _form: Form

    def __init__(self, rows: Sequence[int], serial: int | None) -> None:
        self.histories = {row: _History() for row in rows}
        self._wanted, self._serial = serial, -1
        self._operation: tuple[bytes, Any] | None = None
        self._side = b""
        self._notes: list[tuple[bytes, Any]] = []  # Which count once their operation is closed.

    def read(self, journal: bytes) -> bool:
        """Whether it has come to the serial that is wanted."""
        for kind, payload in read_entries(journal):
            if kind in _OPENING:  # A recycled worker leaves one open, and takes it again.
                self._operation, self._side = (kind, payload), b""
            elif kind in _SUCCEEDING:
                if self._serial == self._wanted:
                    return True
                self._serial += 1
                self._close(self._digests(kind, payload))
            elif kind == entries.FAILED:
                self._fail(payload)
            elif kind == entries.SIDE:
                self._side = payload
            elif kind == entries.SERIAL:
                self._serial = payload
            elif kind == entries.FORM:
                self._form = payload
            elif self._operation:
                self._notes.append((kind, payload))
            else:
                self._note(kind, payload)
        return self._wanted in (None, self._serial)

    def _digests(self, kind: bytes, payload: Any) -> dict[int, bytes]:
        if kind == entries.RESULTS:
            return {row: self._form.digest(payload, row) for row in self.histories}
        return dict(payload or ())

    def _note(self, kind: bytes, payload: Any) -> None:
        histories = self.histories
        if kind == entries.SEEDS:
            seeds, resets = memoryview(payload[0]).cast("Q"), payload[1]
            for row, each in histories.items():
                each.beginning, each.awaits_reset = [entries.seed_event(seeds[row])], resets[row]
        elif kind == entries.LOST:
            histories.update({row: _History() for row in payload if row in histories})
        elif (row := payload[0]) in histories:
            history, events = histories[row], entries.unpack_events(payload[1])
            if kind == entries.BEGIN:
                history.beginning, history.seed, history.awaits_reset = events, payload[2], True
            else:
                histories[row] = _History(events, awaits_reset=payload[2])

    def take_unfinished(self) -> None:
        """A rendering is an event only here, where it is what failed."""
        match self._operation:
            case entries.COMMAND, message if pb.Command.FromString(message).HasField("render"):
                for history in self.histories.values():
                    history.add(pb.Event(kind=pb.Event.CALL, name="render"))
            case _:
                self._close({})

    def _fail(self, culprit: int | None) -> None:
        is_command = self._operation and self._operation[0] == entries.COMMAND
        if culprit is None or (self._wanted is not None and not is_command):  # It is taken again.
            self._operation, self._notes = None, []
            return
        history = self.histories.get(culprit, _History())
        before = history.events[-1:]
        self._close({}, culprit)
        for event in reversed(history.events):
            if before and event is before[0]:
                break
            event.raised = True

    def _close(self, digests: dict[int, bytes], last_row: int | None = None) -> None:
        """Rows after `last_row` have not moved."""
        (kind, payload), self._operation = self._operation or (b"", b""), None
        for note in self._notes:
            self._note(*note)
        self._notes.clear()
        rows = [row for row in self.histories if last_row is None or row <= last_row]
        if kind == entries.STEP:
            self._take_step(payload, rows, digests)
        elif kind == entries.RESET:
            self._take_reset(pb.Reset.FromString(payload), rows, digests)
        elif kind == entries.COMMAND:
            self._take_command(pb.Command.FromString(payload), rows)

    def _take_step(self, frame: bytes, rows: list[int], digests: dict[int, bytes]) -> None:
        form, side = self._form, as_msgpack(self._side) if self._side else {}
        stepped = side.get("rows") or range(form.count)
        columns = {at: _as_column(each) for at, each in side.get("leaves", {}).items()}
        for row in filter(stepped.__contains__, rows):
            history, digest = self.histories[row], digests.get(row, b"")
            if history.awaits_reset and form.autoreset == pb.Vector.NEXT_STEP:
                history.add_reset(_NIL, digest)
                continue
            history.awaits_reset = ends_episode(digest)
            resets_now = form.autoreset == pb.Vector.SAME_STEP and history.awaits_reset
            if history.events:
                given = {at: each[stepped.index(row)] for at, each in columns.items()}
                is_whole = "action" in side and form.autoreset is None
                value = markers.pack(side["action"]) if is_whole else form.action(frame, row, given)
                own = digest[CHECKSUM_BYTES:] if resets_now else digest
                history.add(pb.Event(kind=pb.Event.STEP, value=value, digest=own))
            if resets_now:
                history.add_reset(_NIL, digest)
            elif not digest and form.autoreset == pb.Vector.SAME_STEP:
                history.beginning = []  # It would drop the step, which may be at fault.
                history.add_reset(_NIL, b"", pb.Event.AUTORESET)

    def _take_reset(self, reset: pb.Reset, rows: list[int], digests: dict[int, bytes]) -> None:
        named = reset.rows[:] or range(self._form.count)
        options = as_msgpack(reset.options) if reset.options else [None] * len(named)
        for row in filter(named.__contains__, rows):
            own = markers.pack(options[named.index(row)])
            self.histories[row].add_reset(own, digests.get(row, b""))

    def _take_command(self, command: pb.Command, rows: list[int]) -> None:
        events = entries.attribute_events(command.attribute, range(self._form.count))
        for row in events.keys() & rows:
            self.histories[row].add(copy.copy(events[row]))


def _as_column(column: Any) -> Any:
    """The actions of one leaf in a side message, which are a list or an array."""
    is_array = type(column[0]) is msgpack.ExtType and column[0].code in set(markers.Marker)
    return markers.unpack(markers.pack(column)) if is_array else column
