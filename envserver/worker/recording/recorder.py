"""Notes in the journal all that is done to a worker's environments, and what came of it."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from time import monotonic
from typing import Any

from envserver.link.ends import Link
from envserver.link.journal import Parts
from envserver.recordings import entries
from envserver.recordings.digests import checksum, ends_episode
from envserver.recordings.entries import entry
from envserver.recordings.excerpts import Events
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import markers
from envserver.wire.frames.layout import some_rows
from envserver.wire.frames.tapes import spans_of
from envserver.wire.frames.tree import Leaf
from envserver.wire.plan import Plan
from envserver.worker import packing
from envserver.worker.frames.frames import Frames
from envserver.worker.groups.group import Group
from envserver.worker.groups.library import LibraryGroup
from envserver.worker.loading.sharing import is_shareable
from envserver.worker.recording.digesting import bytes_of, digest_of
from envserver.worker.recording.generators import read_generators
from envserver.worker.recording.writer import Writer
from envserver.worker.simulators.batch import Batch
from envserver.worker.simulators.env import SimulatorEnv

# Noting how an episode begins costs as much as several cheap steps. So after one beginning, a reset
# without a seed goes unnoted for this long, and a replay takes those episodes too.
_ROUND_STEPS, _ROUND_SECONDS = 2000, 10.0
_MOST_RAW_BYTES = 256  # Of an observation. A larger one is worth its checksum.
_DONE = entry(entries.DONE)


class Recorder:
    """Call one of the three `before` methods, and then `after_frame`, `after_command` or `fail`."""

    def __init__(self, plan: Plan, link: Link, group: Group[Any, Any]) -> None:
        self.writer = Writer(link, plan.worker, group.rows)
        self._plan, self._group = plan, group
        # By row and name, the last of each set_attr, and of each call that had arguments.
        self._lasting: list[dict[str, pb.Event]] = [{} for _ in group.rows]
        self._replaying: list[int] = []
        self._batch_seeds: Any = None  # Those of a library's batch at its latest mark.
        self.uses_globals = len(group.envs) == 1 and _may_use_globals(group.envs[0])
        self._is_foreign = isinstance(getattr(group.envs[0], "unwrapped", None), SimulatorEnv)
        group.before_reset = self._before_an_episode

    def follow(self, frames: Frames[Any, Any]) -> None:
        """Whenever they have been laid out."""
        self._frames, slots, count = frames, frames.slots, len(self._group.rows)
        observed = [slot.data for slot in slots.observations if slot]
        widths = [len(each) // count for each in observed]
        self._is_raw = frames.observations.fixed and sum(widths) <= _MOST_RAW_BYTES
        actions: Parts = [entries.STEP, *spans_of(slots.actions)]
        results: Parts = [entries.RESULTS, *observed, *(slot.data for slot in slots[2:])]
        self._parts = [] if self._is_raw else [*map(self._parts_of, range(count))]
        nest = markers.pack(frames.actions.join(range(len(frames.actions.leaves))))
        leaves = [slot and [slot.rows.dtype.str, slot.rows.shape[1:]] for slot in slots.actions]
        form = entry(entries.FORM, [count, self._plan.autoreset, nest, leaves, widths])
        step_bytes = sum(map(len, actions)) + count * (_MOST_RAW_BYTES + 32)
        self.writer.set_form(form, actions, results, step_bytes)

    def before_step(self, side: bytes) -> None:
        writer = self.writer
        if writer.size > writer.tidy_at:
            self._tidy()
        writer.add_actions()
        if side:
            writer.add(entry(entries.SIDE, side))

    def before_reset(self, message: bytes) -> None:
        self._open(entry(entries.RESET, message))

    def before_command(self, message: bytes) -> None:
        self._open(entry(entries.COMMAND, message))

    def _open(self, data: bytes) -> None:
        if self.writer.size > self.writer.tidy_at:
            self._tidy()
        self.writer.add(data)

    def after_frame(self, rows: Sequence[int]) -> None:
        if self._is_raw and self._frames.holds_results:
            self.writer.close_operation(None, True)
        else:
            digests = [(row, self._digest(row)) for row in rows]
            self.writer.close_operation(entry(entries.DIGESTS, digests), True)

    def _digest(self, row: int) -> bytes:
        frames = self._frames
        if not frames.holds_results:
            return digest_of(frames.observations, frames.latest[row])
        *leaves, reward, terminated, truncated = self._parts[row]
        if not frames.observations.fixed:
            observation = frames.latest[row][0]
            leaves = [bytes_of(e, observation) if type(e) is Leaf else e for e in leaves]
        return b"".join((checksum(leaves), reward, terminated, truncated))

    def _parts_of(self, row: int) -> list[Any]:
        """Its bytes in each slot of the result frame. A leaf without a slot stands for itself."""
        slots, leaves = (
            some_rows(self._frames.slots, range(row, row + 1)),
            self._frames.observations.leaves,
        )
        pairs = zip(slots.observations, leaves, strict=True)
        return [slot.data if slot else leaf for slot, leaf in pairs] + [e.data for e in slots[2:]]

    def after_command(self) -> None:
        self.writer.close_operation(_DONE, True)

    def fail(self, failure: pb.Failure, is_replay: bool) -> None:
        if self.writer.tidy_at < 0:
            return
        has_moved = failure.kind not in (failure.REFUSED, failure.NO_ATTRIBUTE)
        is_known = failure.HasField("env_index")
        row = failure.env_index - self._plan.first_env if is_known else self._group.rows[-1]
        if is_replay:
            self._lose(self._replaying)
        self.writer.close_operation(entry(entries.FAILED, row if has_moved else None), False)
        failure.serial = self.writer.serial

    def _tidy(self) -> None:
        group = self._group
        if isinstance(group, LibraryGroup) and (batch := group.running_batch()):
            self._tidy_for(batch)
        else:
            self.writer.tidy()

    def _tidy_for(self, batch: Batch) -> None:
        """No Python runs at its resets. A mark will do once every row has had one since."""
        writer, latest = self.writer, self.writer.marks.get("batch", [])[-1:]
        has_served = latest and (batch.seeds != self._batch_seeds).all()
        if has_served:
            writer.marks = {"batch": latest}
        writer.tidy()
        if has_served or not writer.marks.get("batch"):
            writer.marks.setdefault("batch", []).append(writer.mark())
            self._batch_seeds = batch.seeds.copy()
        writer.add(entry(entries.SEEDS, [batch.seeds.tobytes(), batch.resets.tobytes()]))

    def _before_an_episode(self, row: int, seed: Any) -> None:
        writer = self.writer
        marks, stands_alone = writer.marks.get(row), seed is not None or self._is_foreign
        if marks and not stands_alone:
            last = marks[-1]
            if (
                writer.serial - last.serial < _ROUND_STEPS
                and writer.size - last.offset < writer.capacity // 8
                and monotonic() - last.time < _ROUND_SECONDS
            ):
                return
        try:
            state = read_generators(self._group.envs[row], seed is not None, self.uses_globals)
            packed_seed = packing.pack(seed)
        except WireError:  # Such as a generator with bits of the user's own making.
            self._lose([row])
            return
        begin = pb.Event(kind=pb.Event.BEGIN, value=state, stands_alone=stands_alone)
        events = entries.pack_events([begin, *self._lasting[row].values()])
        writer.marks[row] = [*(marks[-1:] if marks and not stands_alone else ()), writer.mark()]
        writer.add(entry(entries.BEGIN, [row, events, packed_seed]))

    def remember(self, command: pb.Attribute) -> None:
        """One that has succeeded, and that later episodes may depend on."""
        if entries.has_arguments(command):
            for row, event in entries.attribute_events(command, self._group.rows).items():
                lasting = copy.copy(event)
                lasting.is_earlier = True
                self._lasting[row].pop(event.name, None)
                self._lasting[row][event.name] = lasting

    def _lose(self, rows: Sequence[int]) -> None:
        self.writer.add(entry(entries.LOST, [*rows]))

    def before_replay(self, given: dict[int, Events]) -> None:
        """These become the events of their rows. It counts as a command."""
        self._open(b"")
        self._replaying = [*given]
        for row, events in given.items():
            self.writer.marks[row] = [self.writer.mark()]
            self.writer.add(_replayed(row, events))
            self._lasting[row].clear()

    def take_over(self, replayed: dict[int, Events], serial: int) -> None:
        """From a worker that has failed, whose journal ends here."""
        self.writer.serial = serial
        self.writer.start(b"".join(_replayed(*each) for each in replayed.items()))
        self.writer.marks = {row: own for row, own in self.writer.marks.items() if row in replayed}

    def state(self) -> list[Any]:
        """For a worker that starts afresh. The journal itself stays in the link."""
        return [self.writer.serial, entries.pack_events([*self._lasting[0].values()])]

    def resume(self, state: list[Any]) -> None:
        self.writer.serial, lasting = state
        self._lasting[0] = {event.name: event for event in entries.unpack_events(lasting)}
        self.writer.start(self.writer.read())
        self.writer.marks[0] = [self.writer.marks[0][0]._replace(time=-math.inf)]


def _may_use_globals(env: Any) -> bool:
    """Python's generators, which a foreign simulator cannot reach unless it has a wrapper."""
    return type(env) is not SimulatorEnv and not is_shareable(env)


def _replayed(row: int, events: Events) -> bytes:
    moves = (each for each in reversed(events) if each.kind in (pb.Event.STEP, pb.Event.RESET))
    last = next(moves, pb.Event())
    has_ended = last.kind == pb.Event.STEP and ends_episode(last.digest)
    return entry(entries.REPLAYED, [row, entries.pack_events(events), has_ended])
