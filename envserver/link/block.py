"""Where things lie in a session's shared block.

    | wake-up words | turns | asleep | gone | workers' words | mailboxes | frames |

`turns`, `asleep` and `gone` have a byte for each worker. The frames are the session's two, with a
row for every environment, and then two for each worker. A lock step uses the session's frames, and
any other command the worker's own.

This format is private. Change LINK_VERSION with it, here and in envserver/core/block.h, and clients
of another version will use another transport.
"""

from __future__ import annotations

from typing import NamedTuple

from envserver.wire import envserver_pb2 as pb

LINK_VERSION = 3

LINE = 128  # The parts lie this far apart, so that no two share a cache line.
MAILBOX_BYTES = 32768
SPILL_BYTES = 2**31  # Each mailbox's share of the spill file, which is sparse.

WAKE_COUNT, ANSWER_COUNT = 0, 68  # The futexes that the workers and their driver sleep on.
DRIVER_ASLEEP = 64
DRIVER_CPU = 72  # One more than its core at the last lock step, or 0 if it does not spin.
TURNS = LINE

# Positions among a worker's 64-bit words. It writes these:
ROW = 0  # One more than the row whose environment is running, or 0. It outlives a crash.
STEPS = 1
BUSY_NANOSECONDS = 2
RECYCLES = 3
DRAWING = 4  # While it draws for a watcher, `monotonic_ns` at the start. It outlives a crash too.
FINISHING = 5  # Its client has closed its environments, which may have left work to a thread.
CPU = 6  # One more than the core on which it began its last command, or 0.
# The server writes these:
VIEW_ASKED = 8  # A request waits in the second mailbox. The worker clears it when it has answered.
CLOSED = 9
WATCHED = 10  # A new number for each spell of watching, and 0 between.


def aligned(size: int) -> int:
    return size + -size % LINE


class Header:
    """Offsets of all that comes before the frames."""

    def __init__(self, workers: int) -> None:
        self.asleep = TURNS + aligned(workers)
        self.gone = self.asleep + aligned(workers)
        self.words = self.gone + aligned(workers)
        self.mailboxes = self.words + workers * LINE
        self.size = self.mailboxes + workers * 2 * MAILBOX_BYTES


class FramePlaces(NamedTuple):
    actions: slice
    results: slice


def place_frames(start: int, layout: pb.Layout) -> FramePlaces:
    results = start + aligned(layout.action_size)
    return FramePlaces(
        slice(start, start + layout.action_size), slice(results, results + layout.result_size)
    )


def frames_room(layout: pb.Layout) -> int:
    return aligned(layout.action_size) + aligned(layout.result_size)
