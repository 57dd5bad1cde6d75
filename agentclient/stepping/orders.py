"""Orders: what some of a vector's environments are to do, divided among their workers."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agentclient.errors import RefusedError
from agentclient.transport.worker import Worker
from envserver.core import compiled
from envserver.link.turns import STEP
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.codecs import tags_for
from envserver.wire.frames.layout import Slot
from envserver.wire.frames.rows import as_index
from envserver.wire.frames.tree import Leaf

Message = pb.Command | pb.Reset | pb.Replay


@dataclass(slots=True)
class Order:
    turn: int
    shares: dict[int, Sequence[int]]  # The environments of each worker concerned, ascending.
    messages: list[bytes | None]  # For each of the vector's workers.
    # Of a sequence: called with a worker that has failed, before its successor gets the order.
    salvage: Callable[[int], None] | None = None


class Orders:
    """Every action passes through here. It refuses what is wrong before anything has moved."""

    def __init__(self, workers: list[Worker], slots: list[Slot | None], is_native: bool) -> None:
        self.all_envs = range(workers[-1].envs.stop)
        self._workers = workers
        self._starts = [worker.envs.start for worker in workers]
        self._whole: dict[int, Sequence[int]] = dict(enumerate(each.envs for each in workers))
        self._whole_step = Order(STEP, self._whole, [b""] * len(workers))
        pairs = zip(workers[0].actions.leaves, slots, strict=True)
        self._columns = [
            _ActionColumn(leaf, slot, is_native, workers[0].encoding.has_objects)
            for leaf, slot in pairs
        ]
        self._put_in_core = None  # It declines unusual actions.
        if compiled and not (is_native or workers[0].actions.nested) and slots[0]:
            self._put_in_core = compiled.ActionRows(slots[0].rows, slots[0].tags).put

    def step(self, envs: Sequence[int], actions: Any) -> Order:
        """It writes the actions into their rows. What has no place there goes in side messages."""
        leaves: dict[int, Any] = {}
        if not (self._put_in_core and self._put_in_core(envs, actions)):
            rests = enumerate(column.put(envs, actions) for column in self._columns)
            leaves = {index: rest for index, rest in rests if rest is not None}
        if envs is self.all_envs and not leaves:
            return self._whole_step
        return self._step_with_sides(envs, leaves)

    def _step_with_sides(self, envs: Sequence[int], leaves: dict[int, Any]) -> Order:
        def message(worker: Worker, rows: list[int], positions: Sequence[int]) -> bytes:
            side: dict[str, Any] = {"rows": rows} if rows else {}
            if leaves:
                side["leaves"] = {index: pick(each, positions) for index, each in leaves.items()}
            return worker.side(side) if side else b""

        return self._divide(STEP, envs, message)

    def alike(self, turn: int, command: Message) -> Order:
        """The same for all environments."""
        return Order(turn, self._whole, [self._workers[0].message(command)] * len(self._workers))

    def each(
        self,
        turn: int,
        envs: Sequence[int],
        command: Callable[[list[int], Sequence[int]], Message],
    ) -> Order:
        """`command` is given a worker's rows, or none for all, and their positions in `envs`."""
        return self._divide(turn, envs, lambda worker, *share: worker.message(command(*share)))

    def _divide(
        self, turn: int, envs: Sequence[int], message: Callable[[Worker, list[int], Any], bytes]
    ) -> Order:
        order = Order(turn, {}, [None] * len(self._workers))
        for index, positions in self._positions(envs).items():
            worker = self._workers[index]
            is_whole = len(positions) == len(worker.envs)
            share = order.shares[index] = worker.envs if is_whole else pick(envs, positions)
            rows = [] if is_whole else [env - worker.envs.start for env in share]
            order.messages[index] = message(worker, rows, positions)
        return order

    def _positions(self, envs: Sequence[int]) -> dict[int, Any]:
        if envs is self.all_envs:
            return self._whole
        positions: dict[int, list[int]] = {}
        for at in sorted(range(len(envs)), key=envs.__getitem__):
            positions.setdefault(bisect.bisect(self._starts, envs[at]) - 1, []).append(at)
        return positions


def pick(items: Any, positions: Sequence[int]) -> Any:
    """Those of an array, or of any other sequence."""
    if type(items) is np.ndarray:
        return items[as_index(positions)]
    return [items[at] for at in positions]


class _ActionColumn:
    """Of one leaf. An environment gets its action with the type that it was given in."""

    def __init__(self, leaf: Leaf, slot: Slot | None, is_native: bool, has_objects: bool) -> None:
        self._leaf, self._slot, self._shape = leaf, slot, leaf.shape
        self._has_objects = has_objects
        tags = tags_for(slot.rows.dtype) if slot else {}
        self._array_tags = {
            np.dtype(k): tag for k, tag in tags.items() if issubclass(k, np.generic)
        }
        # A native vector gets the very list. A Python int may not survive as a float.
        self._item_tags = {} if is_native or leaf.shape else tags
        if slot and slot.rows.dtype.kind == "f":
            self._item_tags.pop(int, None)
        self._takes_rows = bool(slot and leaf.shape and not is_native)
        self._tags = np.asarray(slot.tags if slot else b"")

    def put(self, envs: Sequence[int], actions: Any) -> Any:
        """Returns its array or list of actions, unless that has gone into the frame."""
        column = (
            actions if type(actions) is np.ndarray and not self._leaf.path else self._of(actions)
        )
        given: int | str
        if type(column) is list:
            given, tag = len(column), self._tag_of_items(column)
        else:
            given = len(column) if column.ndim else "a single value"
            tag = self._array_tags.get(column.dtype) if column.shape[1:] == self._shape else None
        if given != len(envs):
            name = self._leaf.name("actions")
            raise RefusedError(f"expected {len(envs)} {name}, one per environment, but got {given}")
        if tag is None or self._slot is None:
            return column
        where = ... if type(envs) is range else envs
        try:
            self._slot.rows[where] = column
        except OverflowError:  # A Python int that is out of range.
            return column
        self._tags[where] = tag
        return None

    def _of(self, actions: Any) -> Any:
        try:
            column = self._leaf.pick(actions)
        except (LookupError, TypeError):
            raise RefusedError(
                f"the batch of actions has no {self._leaf.name('actions')}"
            ) from None
        if type(column) in (list, np.ndarray):
            return column
        if self._has_objects:  # The rows of a tensor are tensors.
            with contextlib.suppress(TypeError):
                return list(column)
        is_sequence = isinstance(column, Sequence) and not isinstance(column, str)
        return list(column) if is_sequence else np.asarray(column)

    def _tag_of_items(self, items: list[Any]) -> int | None:
        if len(kinds := {*map(type, items)}) != 1:
            return None
        if (kind := kinds.pop()) is np.ndarray and self._takes_rows:
            (dtype, shape), *others = {(each.dtype, each.shape) for each in items}
            return self._array_tags.get(dtype) if shape == self._shape and not others else None
        return self._item_tags.get(kind)
