"""How a session's driver and its workers take turns. envserver/core/turns.h is its compiled twin.

Each worker has a byte that says whose turn it is, and what waits. The driver starts a lock step by
setting all the bytes at once, and wakes the workers that sleep with one call. A worker answers by
setting its own byte, and only one that finds all the others answered wakes the driver.

The driver sleeps on a pipe, which it can poll beside other descriptors, and which closes if the
server dies. A compiled driver sleeps through a lock step on a futex instead, which takes fewer
system calls, and looks at the pipe ten times a second. In Python, ctypes would cost more than that
saves.

Each end says that it sleeps and then looks at the turn, while the other does the reverse. So one of
them sees what the other wrote, and no wake-up is lost. No word needs an atomic update, which is why
an end in Python can talk to a compiled one.
"""

from __future__ import annotations

import itertools
import mmap
import os
import platform
import select
from collections.abc import Callable, Sequence
from time import monotonic

from envserver.cpus import current_cpu
from envserver.link.block import (
    ANSWER_COUNT,
    CLOSED,
    CPU,
    DRIVER_ASLEEP,
    DRIVER_CPU,
    LINE,
    TURNS,
    VIEW_ASKED,
    WAKE_COUNT,
    Header,
)
from envserver.link.futex import EVERYONE, Futex, bit_of
from envserver.link.mailbox import Mailbox, fence
from envserver.link.spinner import Spinner
from envserver.link.waiting import poll

# Odd turns are the worker's.
LOCK_STEP = 1  # Step every row, in the session's frames.
LOCK_RESET = 3  # Reset every row there, without a seed or options.
STEP = 5  # Step in the worker's own frames. The mailbox has the side message.
COMMAND = 7  # The mailbox has a Command.
# Even turns are the driver's.
DONE = 0  # The result frame is all there is.
SIDE = 2  # The mailbox has its side message.
RESULT = 4  # The mailbox has a Result.

_AWAKE, _UNTIL_ALL, _UNTIL_ANY, _UNTIL_ALL_ON_FUTEX = range(4)
_PARITY = bytes(turn & 1 for turn in range(256))
# x86 keeps stores in order, and loads too. It lets only a load overtake a store.
_WEAKLY_ORDERED = platform.machine() != "x86_64"


class Turns:
    """Either end. It owns neither the memory nor the descriptors.

    The number of cores decides who spins. A driver spins if the workers leave it one, gives way if
    they just fill them, and otherwise sleeps. A worker spins after its answer if the busy ones
    leave it a core. So among many, the last to answer keep the cores awake for the next step.
    """

    def __init__(
        self, memory: mmap.mmap, workers: int, cores: int, spill: int, pipe: int, max_message: int
    ) -> None:
        header, view = Header(workers), memoryview(memory)
        self._memory, self._pipe = memory, pipe
        self._all_turns = slice(TURNS, TURNS + workers)
        self._all_asleep = slice(header.asleep, header.asleep + workers)
        self._all_gone = slice(header.gone, header.gone + workers)
        self._asleep, self._gone = header.asleep, header.gone
        self._words = view[header.words : header.mailboxes].cast("Q")
        self._driver_cpu = view[DRIVER_CPU:][:4].cast("I")
        self._mailboxes = [
            Mailbox(view[header.mailboxes :], 2 * worker, spill, max_message)
            for worker in range(workers)
        ]
        self._futex = Futex(memory, WAKE_COUNT)
        self._answers = Futex(memory, ANSWER_COUNT)
        self._worker_cpus = self._words[CPU :: LINE // 8]
        self._workers, self._cores = workers, cores
        self._spinner = Spinner()
        self._gave_way = self._just_answered = False
        self._poller = select.poll()
        self._poller.register(pipe, select.POLLIN)
        self._all_with = [bytes([turn]) * workers for turn in range(COMMAND + 1)]
        self._ended = False

    def gave_way(self) -> bool:
        """Whether the driver has given way since it posted its last lock step, and never slept."""
        return self._gave_way

    def spins(self) -> bool:
        """Whether a worker would now spin for each of its turns."""
        return self._workers <= self._cores and self._spinner.would_spin(self._driver_cpu[0] != 0)

    def driver_cpu(self) -> int:
        return self._driver_cpu[0]

    def close(self) -> None:
        self._pipe, self._ended = -1, True

    def turn(self, worker: int) -> int:
        return self._memory[TURNS + worker]

    def message(self, worker: int) -> bytes:
        if _WEAKLY_ORDERED:
            fence()
        return self._mailboxes[worker].read()

    # The driver's end.

    def post(self, worker: int, turn: int, message: bytes) -> None:
        self._mailboxes[worker].write(message)
        if _WEAKLY_ORDERED:
            fence()
        self._memory[TURNS + worker] = turn
        self.call(worker)

    def post_all(self, turn: int) -> None:
        memory = self._memory
        self._gave_way = self._workers == self._cores
        spins = self._workers < self._cores and self._spinner.would_spin(True)
        self._driver_cpu[0] = current_cpu() + 1 if spins else 0
        if _WEAKLY_ORDERED:
            fence()
        memory[self._all_turns] = self._all_with[turn]
        fence()
        if 1 in memory[self._all_asleep]:
            self._futex.wake(EVERYONE)

    def call(self, worker: int) -> None:
        """Wake a worker to look at its turn and its words."""
        fence()
        if self._memory[self._asleep + worker]:
            self._futex.wake(bit_of(worker))

    def gone(self, worker: int) -> bool:
        return self._ended or self._memory[self._gone + worker] != 0

    def ready(self, worker: int) -> bool:
        """Whether there is an answer, or else a death."""
        return not self._memory[TURNS + worker] & 1 or self.gone(worker)

    def wait(self, worker: int, deadline: float) -> bool:
        """Wait until `ready`, or until `time.monotonic()` passes `deadline`."""
        return self._wait(lambda: self.ready(worker), _UNTIL_ANY, deadline)

    def take(self, worker: int) -> bytes:
        """An answer's message. It can be taken once."""
        if self.turn(worker) == DONE:
            return b""
        message = self.message(worker)
        self._mailboxes[worker].discard()
        return message

    def collect_all(self, deadline: float) -> Sequence[bytes] | None:
        """Wait for a lock step. Return each worker's side message, or none if all are empty.

        None means that some worker needs attention: `wait` for each, and `take` its answer.
        """
        self._wait(self._all_ready, _UNTIL_ALL, deadline)
        if (turns := self._memory[self._all_turns]) == self._all_with[DONE]:
            return ()
        sides = []
        for worker, turn in enumerate(turns):
            mailbox = self._mailboxes[worker]
            side = b"" if turn == DONE else mailbox.read_inline() if turn == SIDE else None
            if side is None:
                return None
            sides.append(side)
        return sides

    def _all_ready(self) -> bool:
        memory = self._memory
        return (
            1 not in memory[self._all_turns].translate(_PARITY)
            or 1 in memory[self._all_gone]
            or self._ended
        )

    def _are_all_asleep(self) -> bool:
        return 0 not in self._memory[self._all_asleep]

    def _is_in_the_way(self) -> bool:
        """Whether a worker that has yet to answer may be waiting for the driver's core."""
        busy = self._memory[self._all_turns].translate(_PARITY)
        return not {0, current_cpu() + 1}.isdisjoint(itertools.compress(self._worker_cpus, busy))

    def _wait(self, ready: Callable[[], bool], sleep: int, deadline: float) -> bool:
        if self._workers == self._cores:
            answered = self._spinner.give_way(ready, self._is_in_the_way, self._are_all_asleep)
        else:
            answered = self._workers < self._cores and self._spinner.spin(ready, True)
        if not answered:
            self._gave_way = False
            self._memory[DRIVER_ASLEEP] = sleep
            fence()
            while not (answered := ready()) and poll(self._poller, deadline) is not None:
                self.drain()
            self._memory[DRIVER_ASLEEP] = _AWAKE
        if _WEAKLY_ORDERED:
            fence()
        return answered

    def set_asleep(self, asleep: bool) -> None:
        self._memory[DRIVER_ASLEEP] = _UNTIL_ANY if asleep else _AWAKE
        fence()

    def drain(self) -> None:
        """Swallow wake-up bytes, and notice if everybody at the other end has gone."""
        try:
            self._ended = not os.read(self._pipe, 1024)
        except OSError:  # It is empty.
            return

    # A worker's end.

    def await_turn(self, worker: int, seconds: float) -> int:
        """The worker's turn, or 0: the server wants something, or a signal or the time has come."""
        memory, words, first = self._memory, self._words, worker * LINE // 8

        def wanted() -> int:
            return memory[TURNS + worker] & 1 or words[first + VIEW_ASKED] or words[first + CLOSED]

        may_spin, self._just_answered = self._just_answered, False
        if may_spin and self._workers > self._cores:
            may_spin = memory[self._all_turns].translate(_PARITY).count(1) < self._cores
        if not (may_spin and self._spinner.spin(wanted, self._driver_cpu[0] != 0)):
            count = self._futex.count()
            memory[self._asleep + worker] = 1
            fence()
            if not wanted():
                self._futex.wait(count, bit_of(worker), monotonic() + seconds)
            memory[self._asleep + worker] = 0
        turn = memory[TURNS + worker]
        if _WEAKLY_ORDERED:
            fence()
        return turn if turn & 1 else 0

    def answer(self, worker: int, turn: int, message: bytes) -> None:
        memory, mailbox = self._memory, self._mailboxes[worker]
        if memory[TURNS + worker] >= STEP:
            mailbox.discard()  # Only now, because a recycled worker reads its command again.
        if turn == SIDE and not message:
            turn = DONE
        else:
            mailbox.write(message)
        if _WEAKLY_ORDERED:
            fence()
        memory[TURNS + worker], self._just_answered = turn, True
        fence()
        driver = memory[DRIVER_ASLEEP]
        if driver == _AWAKE or (driver != _UNTIL_ANY and not self._all_ready()):
            return
        if driver == _UNTIL_ALL_ON_FUTEX:
            self._answers.wake(EVERYONE)
            return
        try:
            os.write(self._pipe, b"!")
        except OSError:  # If the pipe is full, the driver is about to wake anyway.
            return
