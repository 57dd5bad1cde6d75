"""Worker processes as the server sees them: how one starts, and how it ends."""

from __future__ import annotations

import contextlib
import itertools
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from time import monotonic

from envserver import reaper
from envserver.failures import failure, suspects
from envserver.limits import usable_cpus
from envserver.offer import Plan
from envserver.tap import Tap
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.link import FRAME, ROW, LinkClosedError, create_link, sleep
from envserver.wire.token import TOKEN_VARIABLE

# For Python to start and import Gymnasium. Generous, for a hundred at once from a network disk.
_START_SECONDS = 300.0
# A start that takes longer is waiting for a disk, and keeps no other worker from its turn.
_TURN_SECONDS = 3.0
# For environments to close when their session has ended without asking them to.
_CLOSE_SECONDS = 2.0


class Nursery:
    """Starts workers, and keeps the reaper informed of them."""

    def __init__(self) -> None:
        self._mark = f"{secrets.token_hex(8)}/"
        self._numbers = itertools.count()
        self._queue = threading.Lock()
        self._starting: list[WorkerProcess] = []
        self._most_starting = 2 * usable_cpus()
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, self._mark],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def start(self, plan: Plan, check: Callable[[], None] = lambda: None) -> WorkerProcess:
        """Wait for a turn, from which `check` may raise, and start a worker.

        A hundred Pythons starting at once would starve the server and every other session.
        """
        with self._queue:
            while True:
                check()
                self._starting = [worker for worker in self._starting if worker.is_starting()]
                if len(self._starting) < self._most_starting:
                    break
                time.sleep(0.01)
            self._starting.append(WorkerProcess(plan, self, f"{self._mark}{next(self._numbers)}/"))
            return self._starting[-1]

    def tell_reaper(self, line: str) -> None:
        assert self._reaper.stdin is not None
        # Without a reaper the server still works, and still ends its workers unless it is killed.
        with contextlib.suppress(OSError, ValueError):
            self._reaper.stdin.write(f"{line}\n".encode())

    def close(self) -> None:
        """End whatever still runs."""
        self._reaper.communicate()


class WorkerProcess:
    def __init__(self, plan: Plan, nursery: Nursery, mark: str) -> None:
        self.plan = plan
        self.link, theirs = create_link(plan.max_message)
        environment = {key: value for key, value in os.environ.items() if key != TOKEN_VARIABLE}
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.callback(self.link.close)
            self.tap = Tap(self.link, plan.max_message)
            on_failure.callback(self.tap.close)
            descriptors = [theirs.fileno(), *self.link.descriptors()[1:], *self.tap.descriptors]
            # Executed afresh: a fork of a process that runs gRPC hangs or crashes.
            self._process = subprocess.Popen(
                plan.command_line(descriptors),
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=environment | {reaper.MARK_VARIABLE: mark},
                start_new_session=True,
            )
            on_failure.pop_all()
        self.pid = self._process.pid
        self.turn_ends = monotonic() + _TURN_SECONDS
        nursery.tell_reaper(f"+{self.pid}")
        self._gone = threading.Event()
        threading.Thread(target=self._bury, args=(nursery, mark), daemon=True).start()

    def is_starting(self) -> bool:
        return monotonic() < self.turn_ends and not (self.link.ready() or self._gone.is_set())

    def _bury(self, nursery: Nursery, mark: str) -> None:
        self._process.wait()
        self.link.hang_up()
        reaper.end_families([self.pid], mark)
        nursery.tell_reaper(f"-{self.pid}")
        self._gone.set()

    def stop(self, timeout: float, when: str = "") -> pb.Failure:
        """End the process, and say how it had ended already, or that it timed out."""
        self.link.drain()
        # A closed link is the first sign of a death. The exit status follows in a moment.
        died = self._gone.wait(_CLOSE_SECONDS if self.link.ended else 0)
        envs = suspects(self.plan.first_env, self.plan.num_envs, self.link.words[ROW])
        self.kill()
        if not died:
            what = f"timed out{when}: no answer in {timeout:g} s, so its worker was ended"
            return failure(pb.Failure.TIMED_OUT, what, envs)
        code = self._process.returncode
        if code >= 0:
            return failure(pb.Failure.CRASHED, f"exited{when} with exit code {code}", envs)
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        hint = " (perhaps for lack of memory)" if name == "SIGKILL" else ""
        return failure(pb.Failure.CRASHED, f"was killed{when} by {name}{hint}", envs)

    def kill(self, grace: float = 0) -> None:
        if not self._gone.wait(max(grace, 0)):
            with contextlib.suppress(OSError):
                os.kill(self.pid, signal.SIGKILL)
            self._gone.wait(_CLOSE_SECONDS)


def build(workers: Sequence[WorkerProcess], timeout: float) -> list[pb.Opened] | pb.Failure:
    """Have new workers make their environments, all at once. The first failure ends the wait."""
    deadlines = {worker.link: monotonic() + _START_SECONDS for worker in workers}
    by_link = {worker.link: worker for worker in workers}
    opened = {}
    while deadlines:
        soonest = min(deadlines, key=deadlines.__getitem__)
        for link in sleep(list(deadlines), deadlines[soonest]) or [soonest]:
            try:
                kind, message = link.take()
            except (LinkClosedError, WireError):
                return by_link[link].stop(timeout, " while it was being made")
            if kind == FRAME:  # Python has started.
                by_link[link].turn_ends = 0
                deadlines[link] = monotonic() + timeout
                link.post(FRAME, b"")
                continue
            reply = pb.Reply.FromString(message)
            if reply.HasField("failure"):
                return reply.failure
            opened[link] = reply.opened
            del deadlines[link]
    return [opened[worker.link] for worker in workers]


def dismiss(workers: Sequence[WorkerProcess]) -> None:
    """Let workers close their environments and leave, and end those that are slow to."""
    deadline = monotonic() + _CLOSE_SECONDS
    for worker in workers:
        worker.link.hang_up()
    for worker in workers:
        worker.kill(grace=deadline - monotonic())
        worker.tap.close()
        worker.link.close()
