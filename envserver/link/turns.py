"""How a session's driver and its workers take turns. envserver/core/turns.h is its compiled twin.

Each worker has a byte that says whose turn it is. The driver posts by setting the bytes of some
workers, and wakes those that sleep with one system call. A worker answers by setting its own. If
the driver waits for all of them, only the last to answer wakes it. The driver sleeps on a pipe,
which it can poll beside other descriptors, and which closes if the host dies.

Each end says that it sleeps and then looks at the turn, while the other does the reverse. So one of
them sees what the other wrote, and no wake-up is lost. No word needs an atomic update, which is why
an end in Python can talk to a compiled one.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
import os
import platform
from collections.abc import Callable, Iterable, Sequence
from time import monotonic
from typing import TypeAlias

from envserver.link.block import (
    CLOSED,
    DRIVER_ASLEEP,
    EXTRA_NANOSECONDS,
    LINE,
    TURNS,
    VIEW_ASKED,
    WAKE_COUNT,
    Header,
)
from envserver.link.kernel import kernel
from envserver.link.mailbox import Mailbox, fence
from envserver.link.waiting import readable
from envserver.signals import ignoring
from envserver.wire import WireError

# Odd turns are the worker's.
STEP = 1  # Step some rows, or all, from the action frame into the result frame.
RESET = 3  # Reset them into the result frame. The message is a Reset.
COMMAND = 5  # The message is any other Command.
FORK = 7  # Only the host posts this, for a snapshot.
SEQUENCE = 17  # Step all rows many times. The message is a Sequence, and the answer a tape.
REPLAY = 19  # The message is a Replay.
# Even turns are the driver's.
DONE = 0  # The message is a frame's side message, a command's values, or a tape.
RESULT = 2  # The message is a Result, which holds a failure or anything else that is unusual.

# A worker's answer is its message, or a list with its Result, or an empty list if it is dead or
# late. None stands for a worker that has no answer to give.
Answer: TypeAlias = bytes | list[bytes] | None
ALL, ANY = -1, -2  # What to wait for, in place of one worker.

_WITH_MESSAGE = 8  # Without this bit in the turn, the message is empty.
_AWAKE, _UNTIL_ALL, _UNTIL_ANY = range(3)
_PARITY = bytes(turn & 1 for turn in range(256))
_SPIN_SECONDS, _CALL_SECONDS = 200e-6, 0.1
# x86 keeps stores in order, and loads too. It lets only a load overtake a store.
_WEAKLY_ORDERED = platform.machine() != "x86_64"
# Before Python 3.12, os.sched_yield keeps the GIL, and would stall a server's other sessions.
_yield_core = ctypes.CDLL(None).sched_yield


class Turns:
    """Either end. It owns neither the memory nor the descriptors."""

    def __init__(
        self, memory: mmap.mmap, workers: int, cores: int, spill: int, pipe: int, max_message: int
    ) -> None:
        header, view = Header(workers), memoryview(memory)
        self._memory, self._pipe = memory, pipe
        self._turns = view[TURNS:][:workers]
        self._asleep, self._gone = view[header.asleep :][:workers], view[header.gone :][:workers]
        self._words = view[header.words : header.mailboxes].cast("Q")
        self._mailboxes = [
            Mailbox(view[header.mailboxes :], 2 * worker, spill, max_message)
            for worker in range(workers)
        ]
        self._wake_count = ctypes.c_uint32.from_buffer(memory, WAKE_COUNT)
        self._may_spin = workers <= cores
        self._deadlines: dict[int, float] = {}  # Of the workers whose answers are awaited.
        self._ended = False
        self._while_waiting: Callable[[], None] | None = None
        self._next_call = 0.0

    def close(self) -> None:
        self._pipe, self._ended, self._while_waiting = -1, True, None

    def has_turn(self, worker: int) -> bool:
        return bool(self._turns[worker] & 1)

    def gone(self, worker: int) -> bool:
        return self._ended or self._gone[worker] != 0

    def message(self, worker: int) -> bytes:
        """The one that came with the last turn."""
        if _WEAKLY_ORDERED:
            fence()
        return self._mailboxes[worker].read() if self._turns[worker] & _WITH_MESSAGE else b""

    def _pass_turn(self, worker: int, turn: int, message: bytes) -> None:
        if message:
            self._mailboxes[worker].write(message)
        if _WEAKLY_ORDERED:
            fence()
        self._turns[worker] = turn | _WITH_MESSAGE if message else turn

    def _spin(self, is_done: Callable[[], object]) -> bool:
        """Waking a core that has gone idle can cost ten cheap steps."""
        end = monotonic() + _SPIN_SECONDS * self._may_spin
        while not (done := is_done()) and monotonic() < end:
            _yield_core()
        return bool(done)

    # The driver's end.

    def call_while_waiting(self, function: Callable[[], None] | None) -> None:
        """Ten times a second, in `collect`."""
        self._while_waiting = function

    def post(self, turn: int, messages: Sequence[bytes | None], timeout: float) -> None:
        """Give the turn to each worker that has a message, which may be empty."""
        deadline, posted = monotonic() + timeout, []
        for worker, message in enumerate(messages):
            if message is not None:
                self._pass_turn(worker, turn, message)
                self._deadlines[worker] = deadline
                posted.append(worker)
        self._wake(posted)

    def wake(self, worker: int) -> None:
        """Have it look at its words."""
        self._wake([worker])

    def _wake(self, workers: Iterable[int]) -> None:
        fence()
        if bits := {1 << worker % 32 for worker in workers if self._asleep[worker]}:
            kernel.wake(self._wake_count, sum(bits))

    def collect(self, which: int, until: float) -> list[Answer]:
        """Wait for one worker, ANY or ALL of those posted to, but not past the time `until`.

        Returns an entry for each worker. Each answer is given once.
        """
        workers = [*self._deadlines] if which < 0 else [which] * (which in self._deadlines)

        def is_done() -> bool:
            return not workers or (any if which == ANY else all)(map(self._is_due, workers))

        self._call_if_due()
        if not (is_done() or (until > monotonic() and self._spin(is_done))):
            while monotonic() < until:
                # A worker that has gone never gives its turn back, so nobody is the last to answer.
                self._say_asleep(_UNTIL_ANY if which != ALL or any(self._gone) else _UNTIL_ALL)
                if is_done():
                    break
                deadlines = [self._deadline(each) for each in workers if not self._is_due(each)]
                wake_at = min(until, monotonic() + _CALL_SECONDS, min(deadlines, default=-math.inf))
                if readable([self._pipe], wake_at):
                    self.drain()
                self._call_if_due()
        self._memory[DRIVER_ASLEEP] = _AWAKE
        answers: list[Answer] = [None] * len(self._turns)
        for worker in filter(self._is_due, workers):
            del self._deadlines[worker]
            answers[worker] = self._take(worker)
        return answers

    def _call_if_due(self) -> None:
        if self._while_waiting and monotonic() >= self._next_call:
            self._next_call = monotonic() + _CALL_SECONDS
            self._while_waiting()

    def ready(self) -> bool:
        """Whether there is an answer to collect. If not, the next one makes the pipe readable."""
        self._say_asleep(_UNTIL_ANY)
        return any(map(self._is_due, self._deadlines))

    def fileno(self) -> int:
        return self._pipe

    def drain(self) -> None:
        """Swallow wake-up bytes, and notice if everybody at the other end has gone."""
        with ignoring(OSError):  # It is empty.
            self._ended = not os.read(self._pipe, 1024)

    def _say_asleep(self, until: int) -> None:
        self._memory[DRIVER_ASLEEP] = until
        fence()

    def _is_due(self, worker: int) -> bool:
        return (
            not self._turns[worker] & 1
            or self.gone(worker)
            or self._deadline(worker) <= monotonic()
        )

    def _deadline(self, worker: int) -> float:
        return self._deadlines[worker] + self._words[worker * LINE // 8 + EXTRA_NANOSECONDS] / 1e9

    def _take(self, worker: int) -> Answer:
        if (turn := self._turns[worker]) & 1:
            return []
        try:
            message = self.message(worker)
        except WireError:  # Such a worker is as good as dead.
            return []
        self._mailboxes[worker].discard()
        return [message] if turn & RESULT else message

    # A worker's end.

    def await_turn(self, worker: int, seconds: float) -> int:
        """The worker's turn, or 0: the host wants something, or a signal or the time has come."""
        turns, words, first = self._turns, self._words, worker * LINE // 8

        def is_wanted() -> int:
            return turns[worker] & 1 or words[first + VIEW_ASKED] or words[first + CLOSED]

        if not self._spin(is_wanted):
            count, self._asleep[worker] = self._wake_count.value, 1
            fence()
            if not is_wanted():
                kernel.sleep_on(self._wake_count, count, 1 << worker % 32, monotonic() + seconds)
            self._asleep[worker] = 0
        turn = turns[worker]
        if _WEAKLY_ORDERED:
            fence()
        return turn & ~_WITH_MESSAGE if turn & 1 else 0

    def answer(self, worker: int, turn: int, message: bytes) -> None:
        self._mailboxes[worker].discard()  # Only now, because a recycled worker reads it again.
        self._pass_turn(worker, turn, message)
        fence()
        driver = self._memory[DRIVER_ASLEEP]
        if driver == _UNTIL_ANY or (
            driver == _UNTIL_ALL and 1 not in bytes(self._turns).translate(_PARITY)
        ):
            with contextlib.suppress(OSError):  # If it is full, the driver is about to wake anyway.
                os.write(self._pipe, b"!")


def for_one(worker: int, workers: int, message: bytes) -> list[bytes | None]:
    """The messages with which `post` reaches just this worker."""
    return [None] * worker + [message] + [None] * (workers - worker - 1)
