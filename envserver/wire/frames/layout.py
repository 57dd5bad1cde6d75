"""Where each array lies in a pair of frames: planned by a worker, checked by whoever maps it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.rows import FramePair
from envserver.wire.frames.tree import Leaf, Tree

_ALIGNMENT = 16  # Enough for every dtype, and small enough that a tiny frame fills one cache line.

_REWARD = Leaf((), spaces.Box(-np.inf, np.inf, (), np.float64))
_FLAG = Leaf((), spaces.Box(0, 1, (), np.dtype(bool).type))


class Slot(NamedTuple):
    """Views of one slot in a frame."""

    rows: NDArray[Any]
    data: memoryview  # The same, as bytes.
    tags: memoryview  # A byte for each row, which names the type that its value had.


class Slots(NamedTuple):
    """Every slot of an action frame and a result frame. A leaf of variable size has None."""

    actions: list[Slot | None]
    observations: list[Slot | None]
    rewards: Slot
    terminated: Slot
    truncated: Slot

    def result_arrays(self) -> list[NDArray[Any]]:
        """The leaves of fixed size, the rewards and the two flags."""
        return [slot.rows for slot in (*self.observations, *self[2:]) if slot is not None]


def plan_layout(observations: Tree, actions: Tree, num_envs: int) -> pb.Layout:
    action_slots, action_size = _place(actions.leaves, num_envs)
    result_slots, result_size = _place([*observations.leaves, _REWARD, _FLAG, _FLAG], num_envs)
    *observation_slots, rewards, terminated, truncated = result_slots
    return pb.Layout(
        action_size=action_size,
        actions=action_slots,
        result_size=result_size,
        observations=observation_slots,
        rewards=rewards,
        terminated=terminated,
        truncated=truncated,
    )


def _place(leaves: list[Leaf], num_envs: int) -> tuple[list[pb.Slot], int]:
    slots = []
    end = len(leaves) * num_envs  # The tags come first.
    for index, leaf in enumerate(leaves):
        if leaf.dtype is None:
            slots.append(pb.Slot())
            continue
        end += -end % (_ALIGNMENT if leaf.shape else leaf.dtype.itemsize)
        tags = index * num_envs
        slots.append(pb.Slot(dtype=leaf.dtype.name, shape=leaf.shape, offset=end, tag_offset=tags))
        end += num_envs * math.prod(leaf.shape) * leaf.dtype.itemsize
    return slots, end


def view_slots(
    layout: pb.Layout,
    observations: Tree,
    actions: Tree,
    num_envs: int,
    frames: FramePair,
) -> Slots:
    """Lay arrays over the action and result frames, or raise WireError if the layout is wrong."""
    action_frame, result_frame = frames

    def view_all(slots: Any, tree: Tree, frame: memoryview) -> list[Slot | None]:
        if [not slot.dtype for slot in slots] != [leaf.dtype is None for leaf in tree.leaves]:
            raise WireError("the layout's slots do not fit the leaves of its space")
        return [
            None if leaf.dtype is None else _view(slot, leaf, num_envs, frame)
            for slot, leaf in zip(slots, tree.leaves, strict=True)
        ]

    return Slots(
        view_all(layout.actions, actions, action_frame),
        view_all(layout.observations, observations, result_frame),
        _view(layout.rewards, _REWARD, num_envs, result_frame),
        _view(layout.terminated, _FLAG, num_envs, result_frame),
        _view(layout.truncated, _FLAG, num_envs, result_frame),
    )


def _view(slot: pb.Slot, leaf: Leaf, num_envs: int, frame: memoryview) -> Slot:
    dtype = np.dtype(leaf.dtype)
    if slot.dtype != dtype.name or tuple(slot.shape) != leaf.shape:
        raise WireError(f"a slot of {slot.dtype!r} {list(slot.shape)} does not fit {leaf.space}")
    end = slot.offset + num_envs * math.prod(leaf.shape) * dtype.itemsize
    if max(end, slot.tag_offset + num_envs) > len(frame) or slot.offset % dtype.itemsize:
        raise WireError(f"a slot at {slot.offset} does not fit a frame of {len(frame)} bytes")
    data = frame[slot.offset : end]
    rows = np.frombuffer(data, dtype).reshape(num_envs, *leaf.shape)
    return Slot(rows, data, frame[slot.tag_offset : slot.tag_offset + num_envs])


def some_rows(slots: Slots, rows: range) -> Slots:
    """The part of each slot that holds these rows."""

    def part(slot: Any) -> Any:
        if slot is None:
            return None
        size = len(slot.data) // len(slot.rows)
        data = slot.data[rows.start * size : rows.stop * size]
        return Slot(slot.rows[rows.start : rows.stop], data, slot.tags[rows.start : rows.stop])

    return Slots(
        [*map(part, slots.actions)], [*map(part, slots.observations)], *map(part, slots[2:])
    )
