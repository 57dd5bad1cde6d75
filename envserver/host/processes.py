"""Worker processes as their host sees them: how one is built, and how it ends."""

from __future__ import annotations

import math
import socket
import threading
from collections.abc import Callable, Sequence
from time import monotonic, monotonic_ns

from envserver.host.children import Child, Children
from envserver.host.waits import waits
from envserver.link.block import CLOSED, DRAWING, FINISHING, ROW, VIEW_ASKED
from envserver.link.ends import HostLink
from envserver.link.inheritance import WHERE_SIGNAL
from envserver.link.mailbox import fence
from envserver.link.turns import ANY, COMMAND, Answer, for_one
from envserver.recordings.excerpts import add_recording
from envserver.signals import ignoring
from envserver.text.escaping import innermost_place
from envserver.wire import envserver_pb2 as pb
from envserver.wire.failures import failure, how_it_ended, suspects
from envserver.wire.plan import Plan

# For Python to start and import Gymnasium. Generous, for a hundred at once from a network disk.
_START_SECONDS = 300.0
# A start that takes longer is waiting for a disk, and keeps no other worker from its turn.
_TURN_SECONDS = 3.0
# For environments to close when their session has ended without asking them to.
_CLOSE_SECONDS = 2.0
_WHERE_SECONDS = 0.5


class WorkerProcess:
    """It holds its place in the session's link until it is retired. Another may then take it."""

    def __init__(
        self,
        plan: Plan,
        link: HostLink,
        children: Children,
        control: socket.socket,
        spawn: Callable[[str], int] | Child,
        start_seconds: float = _START_SECONDS,
    ) -> None:
        """`spawn` is as for `Children.start`, or a child that waits for its plan already."""
        self.plan = plan
        self._children = children
        self.control = control
        self.turns = link.turns
        self.words = link.words(plan.worker)
        self._session_link: HostLink | None = link
        self._lock = threading.Lock()  # Other threads hang up, and ask for views.
        self._view_asked: pb.Command | None = None
        self.lost_drawing = False  # It has ended in the middle of a watcher's picture.
        self._overran: float | None = None  # The limit on a drawing, if it was ended for that.
        link.prepare(plan.worker, start_seconds)
        if isinstance(spawn, Child):
            self.child, spawn.on_exit = spawn, self._on_exit
        else:
            self.child = children.start(spawn, self._on_exit)
        self.turn_ends = monotonic() + _TURN_SECONDS

    def is_starting(self) -> bool:
        return monotonic() < self.turn_ends and self.is_busy()

    def is_gone(self) -> bool:
        return self.turns.gone(self.plan.worker)

    def is_busy(self) -> bool:
        return self.turns.has_turn(self.plan.worker) and not self.is_gone()

    def post(self, turn: int, timeout: float) -> None:
        plan = self.plan
        self.turns.post(turn, for_one(plan.worker, len(plan.worker_sizes), b""), timeout)

    def answer(self) -> Answer:
        return self.turns.collect(self.plan.worker, math.inf)[self.plan.worker]

    def _on_exit(self) -> None:
        # The end of a session may cut short a drawing that is merely slow.
        self.lost_drawing |= bool(self.words[DRAWING] and not self.words[CLOSED])
        self.hang_up()

    def hang_up(self) -> None:
        with self._lock:
            if self._session_link:
                self._session_link.hang_up(self.plan.worker)

    def ask_for_view(self, command: pb.Command) -> bool:
        """On behalf of watchers. False if the last answer has not been collected."""
        with self._lock:
            if self._view_asked is not None or not (link := self._session_link):
                return False
            self._view_asked = command
            link.view_mailbox(self.plan.worker).write(command.SerializeToString())
            fence()
            self.words[VIEW_ASKED] = 1
            link.turns.wake(self.plan.worker)
            return True

    def collect_view(self) -> tuple[pb.Command, pb.View] | None:
        """The last question and its answer, if that has come. It never waits."""
        with self._lock:
            link = self._session_link
            if self._view_asked is None or not link or self.words[VIEW_ASKED]:
                return None
            fence()
            asked, self._view_asked = self._view_asked, None
            mailbox = link.view_mailbox(self.plan.worker)
            view = pb.View.FromString(mailbox.read())
            mailbox.discard()
            return asked, view

    def drawing_seconds(self) -> float | None:
        """For how long it has been drawing a watcher's picture, if it is."""
        began = self.words[DRAWING]
        return (monotonic_ns() - began) / 1e9 if began else None

    def limit_drawing(self, seconds: float) -> None:
        if (self.drawing_seconds() or 0) > seconds:
            self._overran = seconds
            self.child.kill()

    def stop(self, timeout: float, when: str = "") -> pb.Failure:
        """End the process, and say how it had ended already, or that it timed out."""
        code = self.child.exit_code
        envs = suspects(self.plan.first_env, self.plan.num_envs, self.words[ROW])
        if self.words[DRAWING]:  # Read first: the signal that asks for its stack can end a hang.
            when = " while it was rendering for a watcher"
            self.lost_drawing |= code is None
        if code is None:
            self.child.kill(WHERE_SIGNAL)
        stack = self._stack(is_hanging=code is None)
        if self._overran:
            code, timeout = None, self._overran
        self.kill()
        if code is None:
            what = f"timed out{when}: no answer in {timeout:g} s, so its worker was ended"
            return failure(pb.Failure.TIMED_OUT, what + innermost_place(stack), envs, stack)
        verb, how = how_it_ended(code)
        crash = failure(pb.Failure.CRASHED, f"{verb}{when}{how}", envs, stack)
        crash.signal = max(-code, 0)
        return crash

    def _stack(self, is_hanging: bool) -> str:
        """faulthandler writes it on a fatal signal, or when asked, even if the GIL is held."""
        dump, control, seconds = b"", self.control, _WHERE_SECONDS * is_hanging
        with ignoring(OSError, ValueError):  # The second, from a socket that has been closed.
            while len(dump) < 2**20 and waits.get().until_readable(control.fileno(), seconds):
                if not (more := control.recv(2**16)):
                    break
                dump += more
                seconds = _WHERE_SECONDS * is_hanging / 10  # Nothing marks the end.
        threads = [each for each in dump.decode(errors="replace").split("\n\n") if "  File" in each]
        at_fault = [each for each in threads if "Current thread" in each and not is_hanging]
        lines = (at_fault or threads or [""])[-1].splitlines()  # The main thread comes last.
        frames = [line for line in reversed(lines) if line.startswith("  ")]
        heading = f"It {'hung' if is_hanging else 'crashed'} at (most recent call last):"
        return "\n".join([heading, *frames]) if frames else ""

    def kill(self) -> None:
        self.child.kill()
        self.has_ended(_CLOSE_SECONDS)

    def has_ended(self, within: float) -> bool:
        return self._children.wait(self.child, within)

    def retire(self) -> None:
        with self._lock:
            self._session_link, self.turn_ends = None, 0
            self.control.close()
            self.words = memoryview(bytearray(self.words)).cast("Q")


def build(workers: Sequence[WorkerProcess], timeout: float) -> list[pb.Built] | pb.Failure:
    """Have new workers make their environments, all at once. The first failure ends the wait."""
    # A worker that is restarted leaves the others' answers to their driver.
    which = ANY if len(workers) > 1 else workers[0].plan.worker
    built: dict[WorkerProcess, pb.Built] = {}
    while len(built) < len(workers):
        answers = workers[0].turns.collect(which, math.inf)
        for worker in workers:
            match answers[worker.plan.worker]:
                case bytes():  # Python has started.
                    worker.turn_ends = 0
                    worker.post(COMMAND, timeout)
                case [message]:
                    built[worker] = pb.Built.FromString(message)
                case []:
                    built[worker] = pb.Built(
                        failure=worker.stop(timeout, " while it was being made")
                    )
            if worker in built and built[worker].HasField("failure"):
                add_recording(built[worker].failure, worker.plan, None)
                return built[worker].failure
    return [built[worker] for worker in workers]


def end_workers(
    workers: Sequence[WorkerProcess], patience: Callable[[], float] = lambda: 0
) -> None:
    """Let workers close their environments and leave, and end those that are slow to.

    One whose client has closed its environments may take `patience` seconds, which can shrink.
    """
    start = monotonic()
    for worker in workers:
        worker.hang_up()
    for worker in workers:
        while True:
            allowed = max(_CLOSE_SECONDS, patience() if worker.words[FINISHING] else 0)
            left = start + allowed - monotonic()
            if left <= 0 or worker.has_ended(min(left, 0.1)):
                break
        worker.child.kill()
    deadline = monotonic() + _CLOSE_SECONDS
    for worker in workers:
        worker.has_ended(max(deadline - monotonic(), 0))
        worker.retire()
