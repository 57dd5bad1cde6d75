"""Puts the core in front of a worker's lock step, where that can serve."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from envserver.core import compiled
from envserver.wire.block import ROW, STEPS
from envserver.wire.slot_codecs import Transition
from envserver.worker.frames.frames import Frames
from envserver.worker.frames.single import SingleFrames
from envserver.worker.frames.vector import VectorFrames
from envserver.worker.groups.group import Group
from envserver.worker.groups.vector import VectorGroup

Stepper = Callable[[], bytes]  # Takes a lock step, and returns its side message.
CheckSpaces = Callable[[Sequence[int]], None]


def quickest_loop(turns: Any, worker: int, timed: bool) -> Callable[[Stepper, int], bytes | None]:
    """Takes the lock step that is due, given the room for its message, and returns that message.

    The core answers a short one itself, and goes on for as long as nothing but lock steps happen.
    It returns None if it has answered them all.
    """
    if compiled and not timed:
        return functools.partial(turns.answer_lock_steps, worker)
    return lambda step, room: step()


def quickest_stepper(
    in_python: Stepper,
    group: Group[Any, Any],
    frames: Frames[Any, Any],
    words: memoryview,
    check_spaces: CheckSpaces,
) -> Stepper:
    if compiled and isinstance(frames, SingleFrames):
        write = functools.partial(frames.write, group.rows)  # For results that are not plain.
        stepper = compiled.SingleStepper(frames, words[STEPS:], group.envs, write, in_python)
        step: Stepper = stepper.step
        return step
    if isinstance(group, VectorGroup) and isinstance(frames, VectorFrames):
        return _vector_stepper(in_python, group, frames, words, check_spaces)
    return in_python


def _vector_stepper(
    in_python: Stepper,
    group: VectorGroup,
    frames: VectorFrames,
    words: memoryview,
    check_spaces: CheckSpaces,
) -> Stepper:
    if frames.plain_actions is None or frames.write_plain_rows is None:
        return in_python
    state, rows = group.state, group.rows

    def write(transitions: list[Transition]) -> bytes:
        return frames.write(rows, (transitions, group.take_finals(rows)))

    stepper = compiled.VectorStepper(
        frames.plain_actions,
        words[STEPS:],
        words[ROW:],
        group.envs,
        state.ended,  # These rows go to `reset_row`, and are not stepped.
        state.just_reset,
        group.obstacles(),  # While any of these is not empty, the step is `in_python`.
        group.reset_row,
        group.follow_step,  # For a result that is unusual, or has a flag set.
        check_spaces,
        frames.write_plain_rows,
        write,  # For results that are not plain.
        in_python,
    )
    step: Stepper = stepper.step
    return step
