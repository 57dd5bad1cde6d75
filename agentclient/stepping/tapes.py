"""A sequence on its way: what each worker is still to do, and the tapes that they have returned."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentclient.stepping.results import Arrival
from agentclient.stepping.sources import GivenActions, Source
from agentclient.transport.commands import read_values
from agentclient.transport.worker import Worker
from envserver.policy.choosers import make_chooser
from envserver.policy.network import Network
from envserver.policy.spaces import describe_output
from envserver.wire import WireError
from envserver.wire.frames.layout import Slots, some_rows
from envserver.wire.frames.tapes import Tape, put_rows, read_tape, recorded_slots, spans_of


class Tapes:
    """A worker's tape may come in several pieces: when it is large, or after a restart."""

    def __init__(
        self, workers: list[Worker], slots: Slots, source: Source, last_only: bool, keeps_tape: bool
    ) -> None:
        self.tapes = [Tape()] * len(workers)
        self.last_only = last_only
        self._workers, self._slots, self._source = workers, slots, source
        self._keeps_tape = keeps_tape
        self._count = workers[-1].envs.stop
        self._recorded = recorded_slots(slots, last_only)
        # Of one environment, in each slot and in a whole record.
        self._widths = [len(slot.data) // self._count for slot in self._recorded]
        self._width = sum(self._widths) + len(self._widths)
        for worker in workers:
            worker.require_room("a result", source.steps * len(worker.envs) * self._width)

    def message(self, worker: int) -> bytes:
        """For the steps that it has yet to take."""
        request = self._source.request(worker, first := len(self.tapes[worker].rows))
        request.first, request.steps = first, self._source.steps
        request.last_only, request.keeps_tape = self.last_only, self._keeps_tape
        return self._workers[worker].message(request)

    def unfinished(self) -> list[int]:
        return [at for at, tape in enumerate(self.tapes) if len(tape.rows) < self._source.steps]

    def add(self, worker: int, packed: bytes) -> Tape:
        """Returns the new piece."""
        piece = read_tape(packed, len(self._workers[worker].envs) * self._width)
        left = self._source.steps - len(self.tapes[worker].rows)
        if not min(left, 1) <= len(piece.rows) <= left:
            raise WireError("a tape has another number of steps than was asked for")
        self.tapes[worker] = Tape(
            *((*a, *b) for a, b in zip(self.tapes[worker], piece, strict=True))
        )
        return piece

    def ended_in(self, worker: int, piece: Tape) -> NDArray[np.bool_]:
        """For each of its steps, which of the worker's environments ended an episode."""
        *_, terminated, truncated = self._split(piece, len(self._workers[worker].envs))
        ended: NDArray[np.bool_] = (terminated | truncated) != 0
        return ended

    def _split(self, tape: Tape, count: int) -> list[NDArray[np.uint8]]:
        """The bytes of each slot, with a row for each step."""
        table = np.frombuffer(b"".join(tape.rows), np.uint8).reshape(len(tape.rows), -1)
        edges = itertools.accumulate((count * width for width in self._widths), initial=0)
        return [table[:, start:end] for start, end in itertools.pairwise(edges)]

    def arrays(self) -> list[NDArray[Any]]:
        """For each slot that was recorded, all steps of all environments."""
        parts = map(self._split, self.tapes, [len(worker.envs) for worker in self._workers])
        return [
            np.concatenate(pieces, 1)
            .reshape(-1)
            .view(slot.rows.dtype)
            .reshape(len(pieces[0]), *slot.rows.shape)
            for slot, pieces in zip(self._recorded, zip(*parts, strict=True), strict=True)
        ]

    def arrival(self, worker: int, step: int) -> Arrival:
        return worker, self._workers[worker].envs, self.tapes[worker].sides[step]

    def arrivals(self, step: int) -> list[Arrival]:
        return [self.arrival(worker, step) for worker in range(len(self.tapes))]

    def put_last(self, worker: int) -> None:
        """Write its last record into the frame."""
        put_rows(self.tapes[worker].rows[-1], self._spans(worker))

    def replay(self) -> Iterator[list[Arrival]]:
        """Write each step into the frame in turn, as if it had just been answered."""
        spans = [*map(self._spans, range(len(self.tapes)))]
        for step in range(len(self.tapes[0].rows)):
            for tape, own in zip(self.tapes, spans, strict=True):
                put_rows(tape.rows[step], own)
            yield self.arrivals(step)

    def _spans(self, worker: int) -> list[memoryview]:
        own = some_rows(self._slots, self._workers[worker].envs)
        return spans_of(recorded_slots(own, self.last_only))

    def actions(self) -> tuple[Any, Any]:
        """As `step_many` takes them, and as a network chose them."""
        source, steps = self._source, len(self.tapes[0].rows)
        if isinstance(source, GivenActions):
            return source.actions if steps == source.steps else source.actions[:steps], None
        if source.network:
            return self._actions_of(source.network, steps)
        tree, encoding = self._workers[0].actions, self._workers[0].encoding
        batches = []
        for step in range(steps):
            shares = [
                read_values(encoding, tape.choices[step], len(tree.leaves)) for tape in self.tapes
            ]
            batches.append(
                tree.join(
                    leaf.stack(itertools.chain(*columns))
                    for leaf, columns in zip(tree.leaves, zip(*shares, strict=True), strict=True)
                )
            )
        return np.array(batches) if tree.fixed and not tree.nested else batches, None

    def _actions_of(self, network: Network, steps: int) -> tuple[Any, Any]:
        output = describe_output(self._workers[0].actions.space)
        chooser = make_chooser(output, network.spread)
        raw_bytes = np.dtype(chooser.raw_dtype).itemsize * (len(output.counts) or output.width)
        raws, masks = [], []
        for worker, tape in zip(self._workers, self.tapes, strict=True):
            size = (count := len(worker.envs)) * (raw_bytes + output.width * network.uses_masks)
            if {*map(len, tape.choices)} != {size}:
                raise WireError("a tape's choices do not fit the policy")
            table = np.frombuffer(b"".join(tape.choices), np.uint8).reshape(steps, size)
            raws.append(table[:, : count * raw_bytes])
            masks.append(table[:, count * raw_bytes :])
        raw: Any = np.concatenate(raws, 1).view(chooser.raw_dtype).reshape(steps * self._count, -1)
        allowed = (
            np.concatenate(masks, 1).reshape(len(raw), -1) != 0 if network.uses_masks else None
        )
        return chooser.for_env(raw).reshape(steps, self._count, *output.shape), (raw, allowed)
