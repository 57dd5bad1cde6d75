"""Writes a worker's journal, and keeps it within its bound by dropping what nobody needs."""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic
from typing import Any, NamedTuple

import msgpack

from envserver.link.ends import Link
from envserver.link.journal import HALF_BYTES, Journal, Parts
from envserver.recordings import entries
from envserver.recordings.entries import entry

BYTES_EACH = 16 * 2**20  # Of each half, for each environment.

_MOST_BYTES = HALF_BYTES - 2**20
_LEAST_GROWTH = 2**17  # Between two times that it is tidied.


class Mark(NamedTuple):
    """The start of an operation, from which the journal can be read."""

    offset: int
    serial: int
    form: bytes
    time: float


class Writer:
    """It starts with its first entry, so that a new worker can first read the old one's."""

    def __init__(self, link: Link, worker: int, rows: Sequence[int]) -> None:
        self.serial = 0
        self.marks: dict[Any, list[Mark]] = {}  # The journal is kept from the oldest of these on.
        self.size = 0  # At the end of the last operation.
        self.tidy_at = -1
        self._rows, self._form, self._step_bytes = [*rows], b"", 0
        self._step_entries: tuple[Parts, Parts] = (), ()
        self.capacity = min(BYTES_EACH * len(rows), _MOST_BYTES)
        self.attach(link, worker, None)

    def attach(self, link: Link, worker: int, contents: bytes | None) -> None:
        """A copy of the worker does so again, with what `read` gave before the fork."""
        self._journal = Journal(link, worker)
        self._head: bytes | None = None  # These three are for `news`.
        self._kept = self._sent = 0
        if contents is not None and self.tidy_at >= 0:
            self._start_anew(b"", contents, 0)

    def read(self) -> bytes:
        return self._journal.read()

    def set_form(self, form: bytes, actions: Parts, results: Parts, step_bytes: int) -> None:
        """A step has these two entries, or others of at most `step_bytes` together."""
        self._form, self._step_entries, self._step_bytes = form, (actions, results), step_bytes
        if self.tidy_at >= 0:
            self._bind_step_entries()
            self.add(form)

    def _bind_step_entries(self) -> None:
        self.add_actions, self._add_results = map(self._journal.appender, self._step_entries)

    def mark(self) -> Mark:
        return Mark(self.size, self.serial, self._form, monotonic())

    def start(self, contents: bytes = b"") -> None:
        """With these entries, to which all marks then lead."""
        head = entry(entries.SERIAL, self.serial) + self._form
        self.size = len(head)
        self.marks = {key: [self.mark()] for key in self._rows * bool(contents)}
        self._start_anew(head, contents, 0)

    def tidy(self) -> None:
        """Between two operations. At most half of the capacity is in use afterwards."""
        if self.tidy_at < 0:
            self.start()
            return
        earliest = self.size - self.capacity // 2
        kept = {key: [e for e in own if e.offset >= earliest] for key, own in self.marks.items()}
        oldest = min((own[0] for own in kept.values() if own), default=self.mark())
        head = entry(entries.SERIAL, oldest.serial) + oldest.form
        shift = len(head) - oldest.offset
        self.marks = {
            key: [each._replace(offset=each.offset + shift) for each in own]
            for key, own in kept.items()
        }
        with memoryview(self._journal.memory) as old:
            self._start_anew(head, old[oldest.offset : self.size], self._sent - oldest.offset)

    def _start_anew(self, head: bytes, rest: bytes | memoryview, sent: int) -> None:
        """The client's mirror has the first `sent` bytes of `rest`."""
        journal = self._journal
        least = max(8 * self._step_bytes, len(rest) * 4 // 3)
        self.capacity = min(max(self.capacity, least), _MOST_BYTES)
        journal.start_anew(self.capacity, head, rest)
        self._bind_step_entries()
        size = self.size = journal.size
        self.tidy_at = min(size + max(size, _LEAST_GROWTH), self.capacity * 3 // 4)
        self._head, self._kept = head, max(sent, 0)
        self._sent = len(head) + self._kept

    def add(self, data: bytes) -> None:
        """An entry of any size. One that has no room leaves all rows without their events."""
        is_large = len(data) > self._step_bytes + 64
        if is_large and self._journal.size + len(data) > self.capacity * 7 // 8:
            data, self.marks = entry(entries.LOST, self._rows), {}
        self._journal.append(data)

    def close_operation(self, data: bytes | None, has_succeeded: bool) -> None:
        """Without data, with the rows of the result frame."""
        self.size = self._journal.append(data) if data else self._add_results()
        self.serial += has_succeeded

    def news(self, room: int) -> bytes:
        """For the client's mirror. What has no room in this answer waits for the next."""
        if self.tidy_at < 0:
            return b""
        end = min(self.size, self._sent + max(room - len(self._head or b"") - 64, 0))
        news: bytes = msgpack.packb(
            [self._head, self._kept, self._journal.memory[self._sent : end]]
        )
        self._head, self._sent = None, end
        return news
