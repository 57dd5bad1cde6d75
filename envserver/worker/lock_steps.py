"""Puts the core in front of a worker's lock step, where that can serve."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from envserver.core import compiled
from envserver.link.block import ROW, STEPS
from envserver.wire.frames.codecs import Transition
from envserver.worker.frames.batched import BatchedFrames
from envserver.worker.frames.frames import Frames
from envserver.worker.frames.single import SingleFrames
from envserver.worker.groups.group import Group
from envserver.worker.groups.vector import VectorGroup

Stepper = Callable[[], bytes]  # Takes a lock step, and returns its side message.
# Takes the lock step that is due, given the room for its message. It returns the message or the
# exception to answer with, or None if it has answered. What it raises came between two steps, as
# from a signal's handler, and is the answer to nothing.
Loop = Callable[[Stepper, int], bytes | Exception | None]
CheckSpaces = Callable[[Sequence[int]], None]


def quickest_loop(turns: Any, worker: int, timed: bool) -> Loop:
    """The core answers a short message itself, and goes on while nothing but lock steps come."""
    return functools.partial(turns.answer_lock_steps, worker) if compiled and not timed else _once


def _once(step: Stepper, room: int) -> bytes | Exception:
    try:
        return step()
    except Exception as error:
        return error


def quickest_stepper(
    in_python: Stepper,
    group: Group[Any, Any],
    frames: Frames[Any, Any],
    words: memoryview,
    check_spaces: CheckSpaces,
) -> Stepper:
    if not compiled:
        return in_python
    rows, steps = group.rows, words[STEPS:]
    write = functools.partial(frames.write, rows)
    if isinstance(frames, SingleFrames):
        stepper = compiled.SingleStepper(frames, group, steps, write, in_python)
    elif not (
        isinstance(frames, BatchedFrames)
        and frames.write_plain
        and frames.plain_actions is not None
    ):
        return in_python
    elif isinstance(group, VectorGroup):

        def write_with_finals(transitions: list[Transition]) -> bytes:
            return write((transitions, group.take_finals(rows)))

        stepper = compiled.VectorStepper(
            frames, group, steps, write_with_finals, in_python, words[ROW:], check_spaces
        )
    else:
        stepper = compiled.NativeStepper(frames, group, steps, write, in_python)
    step: Stepper = stepper.step
    return step
