"""Where things lie in a session's shared block. envserver/core/block.h says the same in C++.

    | wake-up words | turns | asleep | gone | workers' words | mailboxes | actions | results |

`turns`, `asleep` and `gone` have a byte for each worker. The two frames at the end have a row for
each environment. This format is private, so change PRIVATE_VERSION with it.
"""

from __future__ import annotations

LINE = 128  # The parts lie this far apart, so that no two share a cache line.
MAILBOX_BYTES = 32768
SPILL_BYTES = 2**31  # Each mailbox's share of the spill file, which is sparse.

WAKE_COUNT = 0  # The word that the workers sleep on.
DRIVER_ASLEEP = 64
TURNS = LINE

# Positions among a worker's 64-bit words. It writes these, and its core uses the next:
ROW = 0  # One more than the row whose environment is running, or 0. It outlives a crash.
STEPS = 1
BUSY_NANOSECONDS = 2
RECYCLES = 3
DRAWING = 4  # While it draws for a watcher, `monotonic_ns` at the start. It outlives a crash too.
FINISHING = 5  # Its client has closed its environments, which may have left work to a thread.
# The host writes these:
VIEW_ASKED = 8  # A request waits in the second mailbox. The worker clears it when it has answered.
CLOSED = 9
WATCHED = 10  # A new number for each spell of watching, and 0 between.
# The worker writes these during a sequence, and they are 0 otherwise:
SEQUENCE_STEP = 11  # One more than the step under way.
SAVED_TAPE = 12  # The records that it has saved, times 2**32, plus their bytes.
EXTRA_NANOSECONDS = 13  # What its finished steps took. Its deadline is so much later.
JOURNAL = 14  # Where its journal ends. It stays for the worker that takes its place.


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
