"""A host's child processes: executing one, learning how each ends, and ending its family."""

from __future__ import annotations

import abc
import contextlib
import itertools
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future

from envserver.host.families import WAITING, end_families
from envserver.host.forks import closed_in_forks
from envserver.host.waits import waits
from envserver.link.kernel import kernel
from envserver.link.kernel.job_control import OWN_PROCESS_GROUP
from envserver.signals import ignoring
from envserver.text.commandline import python_running
from envserver.text.tokens import TOKEN_VARIABLE
from envserver.wire.plan import MARK_VARIABLE

_STRANGER_SECONDS = 2.0  # After so long, a pid may be another process's.


class Child:
    def __init__(self, pid: int, mark: str, on_exit: Callable[[], None]) -> None:
        self.pid = pid
        self.mark = mark
        self.on_exit = on_exit
        self.exit_code: int | None = None  # Negative for a signal.
        self.ended: Future[None] = Future()  # So has its whole family.

    def kill(self, number: int = signal.SIGKILL) -> None:
        if self.exit_code is None:
            with ignoring(OSError):
                os.kill(self.pid, number)


class Children(abc.ABC):
    adopts_orphans: bool  # Whether it can learn how a worker's forks end, as snapshots need.

    def __init__(self) -> None:
        self._mark = f"{secrets.token_hex(8)}/"
        self.waiting_mark = f"{self._mark}{WAITING}/"
        self._new_marks = (f"{self._mark}{number:012x}/" for number in itertools.count())
        # Used again, because libc never frees a value that a restored worker's variable has had.
        self._spare_marks: list[str] = []
        self._strangers: tuple[float, set[int]] = (0.0, set())  # Since when, and their pids.
        self._lock = threading.Lock()
        self._living: dict[int, Child] = {}
        # By the mark of each start under way: the exits since it began, perhaps with its own.
        self._early_exits: dict[str, dict[int, int]] = {}
        python, *arguments = python_running("envserver.host.reaper", sys.executable)
        self._reaper = subprocess.Popen(
            [python, "-I", "-S", *arguments, self._mark],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._reaper.stdin is not None
        self._to_reaper = closed_in_forks(self._reaper.stdin)

    @abc.abstractmethod
    def wait(self, child: Child, seconds: float) -> bool:
        """Whether it has ended by then, and its whole family with it."""

    def keeper_pipe(self, child: Child) -> int | None:
        """Where a keeper is to report on this child's forks, if they need one."""
        return None

    def start(self, spawn: Callable[[str], int], on_exit: Callable[[], None]) -> Child:
        """`spawn` is given the child's mark, and returns its pid."""
        with self._lock:
            mark = self._spare_marks.pop() if self._spare_marks else next(self._new_marks)
            early_exits = self._early_exits[mark] = {}
        exits = {}
        try:
            child = Child(spawn(mark), mark, on_exit)
            self._tell_reaper(f"+{child.pid}")
            with self._lock:
                if child.pid in early_exits:
                    exits[child] = early_exits[child.pid]
                else:
                    self._living[child.pid] = child
        finally:
            with self._lock:
                if self._early_exits.get(mark) is early_exits:  # Or it has a new owner already.
                    del self._early_exits[mark]
        self._report(exits)
        return child

    def _report(self, exits: dict[Child, int]) -> None:
        if not exits:
            return
        for child, code in exits.items():
            child.exit_code = code
            child.on_exit()
            child.on_exit = lambda: None  # Or a cycle would keep the session's memory mapped.
        if time.monotonic() > self._strangers[0] + _STRANGER_SECONDS:
            self._strangers = (time.monotonic(), set())
        pids, marks = [child.pid for child in exits], [child.mark for child in exits]
        end_families(pids, marks, self._strangers[1])
        with self._lock:
            self._spare_marks += marks
        for child in exits:
            self._tell_reaper(f"-{child.pid}")
            child.ended.set_result(None)

    def _tell_reaper(self, line: str) -> None:
        # Without a reaper the host still works, and still ends its workers unless it is killed.
        with ignoring(OSError, ValueError):
            self._to_reaper.write(f"{line}\n".encode())

    def close(self) -> None:
        """End whatever still runs."""
        self._tell_reaper("")
        self._reaper.communicate()


class WaitedChildren(Children):
    """A server's. One thread waits for them all, so nothing else may wait for a process."""

    def __init__(self) -> None:
        # The server then inherits a template's workers, and so can learn how they end.
        self.adopts_orphans = kernel.adopt_orphans()
        super().__init__()
        threading.Thread(target=self._await_exits, daemon=True).start()

    def wait(self, child: Child, seconds: float) -> bool:
        return waits.get().until_done(child.ended, seconds)

    def _await_exits(self) -> None:
        while True:
            codes: dict[int, int] = {}
            with contextlib.suppress(ChildProcessError):
                # All that have ended, because ending their families takes a look at every process.
                while (found := os.waitpid(-1, os.WNOHANG if codes else 0))[0]:
                    codes[found[0]] = os.waitstatus_to_exitcode(found[1])
            with self._lock:
                exits = {self._living.pop(pid): codes[pid] for pid in codes.keys() & self._living}
                for early_exits in self._early_exits.values():
                    early_exits |= codes
            self._report(exits)
            if not codes:  # There are no children, as even the reaper has gone.
                time.sleep(0.05)


def execute(
    command: Sequence[str],
    descriptors: Sequence[int],
    variables: Mapping[str, str],
    with_stdin: bool,
    mark: str,
) -> int:
    """Executed afresh, because a fork of a process that runs gRPC hangs or crashes."""
    inherited = {key: value for key, value in os.environ.items() if key != TOKEN_VARIABLE}
    process = subprocess.Popen(
        command,
        stdin=None if with_stdin else subprocess.DEVNULL,
        pass_fds=descriptors,
        env={**inherited, **variables, MARK_VARIABLE: mark},
        **OWN_PROCESS_GROUP,
    )
    process.returncode = 0  # Or `subprocess` would wait for it too.
    return process.pid
