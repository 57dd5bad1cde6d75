"""A snapshot is a fork of a worker, which waits on a control socket of its own.

To restore it, it forks once more and takes the worker's place, and its child waits in its stead.
That order matters. The old worker has been killed, so the server has adopted the snapshot, and can
learn how it ends as it would of any worker. For a drop-in vector, a keeper stands in for the
server. A snapshot leaves, without closing its environments, when its socket closes.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import sys
from typing import Any, NamedTuple

from envserver.link.descriptors import send_message
from envserver.link.inheritance import Descriptors, receive_job
from envserver.link.kernel import kernel
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import MARK_VARIABLE
from envserver.worker import clones
from envserver.worker.errors import RefusedError
from envserver.worker.identity import set_mark
from envserver.worker.keeper import fork_under_keeper
from envserver.worker.snapshots import logs, outside_state, threads

_libc = ctypes.PyDLL(None, use_errno=True)  # Its calls hold the GIL.
# It runs no `pthread_atfork` handler, such as numba's, which reseeds. glibc has it from 2.34.
_bare_fork = getattr(_libc, "_Fork", None)


class Outcome(NamedTuple):
    """Of a fork, in the process that goes on as a worker."""

    answer: pb.Forked | None  # None in a clone,
    descriptors: Descriptors  # which has these in place of the worker's.


class Snapshots:
    def __init__(self, descriptors: Descriptors) -> None:
        self._descriptors = descriptors
        self.children: set[int] = set()  # The copies that wait, of those that it has made itself.

    def take_over(self, children: list[int]) -> None:
        """Those that this process made before it was recycled."""
        if children:
            self.children.update(children)
            self._collect_children()
            self._collect()

    def take(self, envs: list[Any]) -> Outcome:
        """Returns in the worker, and later in each copy that is restored or cloned."""
        job, descriptors = self._receive(block=False)
        try:
            if not _bare_fork and "numba" in sys.modules:
                raise RefusedError("a copy would reseed numba's generator; it needs glibc 2.34")
            threads.require_no_threads()
            # A copy, because the handler of SIGCHLD may change the set at any time.
            outside_state.require_no_helpers(frozenset(self.children))
            outside_state.require_no_timers()
            outside_state.require_nothing_of_the_programs(envs)
            shared_memory = outside_state.read_shared_memory()
            files = outside_state.read_files([*self._descriptors.values(), descriptors["control"]])
            compressed = logs.flush_logs(files.logs, job["for_clone"])
            if job["for_clone"]:
                clones.before_cloning()
        except Exception as error:  # Nothing has changed yet, so the worker can go on.
            os.close(descriptors["control"])
            if isinstance(error, RefusedError):
                raise
            raise RefusedError(f"the worker cannot be checked for a snapshot: {error}") from None
        if pid := self._leave_copy(os.environ[MARK_VARIABLE], job, descriptors["control"]):
            return Outcome(pb.Forked(pid=pid), {})
        outcome = self._wait()
        clones.stay_in_family()
        logs.discard_writes(compressed)
        outside_state.reopen_at(files.positions)
        outside_state.map_again(shared_memory)
        kernel.set_process_name("env-worker")
        return outcome

    def _wait(self) -> Outcome:
        kernel.set_process_name("env-snapshot")
        while True:
            job, descriptors = self._receive(block=True)
            if "plan" in descriptors:
                self._become_orphan(job["mark"])
                return Outcome(None, descriptors)
            if "exits" in descriptors:
                fork_under_keeper(descriptors["exits"], self._fork)
                self._send_pid(os.getpid())
                continue
            try:
                pid = self._leave_copy(job["mark"], job, descriptors["control"])
            except RefusedError:  # This is its last use, then.
                pid = None
            if pid != 0:
                return Outcome(pb.Forked(pid=pid), {})

    def _receive(self, block: bool) -> tuple[dict[str, Any], Descriptors]:
        with socket.socket(fileno=os.dup(self._descriptors["control"])) as control:
            control.setblocking(True)
            if not block and not _has_data(control):
                raise RefusedError("only the server can ask a worker to fork")
            with contextlib.suppress(OSError):
                if job := receive_job(control):
                    return job
        os._exit(0)

    def _leave_copy(self, mark: str, job: dict[str, Any], control: int) -> int:
        """As `fork`. The parent goes on with `mark`, and the child has `control`.

        The child is out of this process's family at once. What can be is done before the fork,
        after which the first write to each page copies it.
        """
        set_mark(job["waiting_mark"])
        self._collect_children()
        try:
            if pid := self._fork():
                with contextlib.suppress(OSError):
                    os.setpgid(pid, pid)
                self.children.add(pid)
            else:
                mark = job["waiting_mark"]
                os.dup2(control, self._descriptors["control"], inheritable=False)
            return pid
        except OSError as error:
            raise RefusedError(f"the worker cannot fork: {error.strerror}") from None
        finally:
            set_mark(mark)
            os.close(control)

    def _become_orphan(self, mark: str) -> None:
        """A clone's parent lives on, so it takes another fork for the server to adopt it."""
        set_mark(mark)
        if pid := self._fork():
            os.setpgid(pid, pid)
            self._send_pid(pid)
            os._exit(0)

    def _send_pid(self, pid: int) -> None:
        with socket.socket(fileno=os.dup(self._descriptors["control"])) as control:
            send_message(control, str(pid).encode())

    def _fork(self) -> int:
        """Not `os.fork`, whose hooks would reseed `random` and leak locks in every generation.

        They exist to clean up after other threads, and a worker that has any is refused.
        """
        if (pid := (_bare_fork or _libc.fork)()) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        if pid == 0:
            self.children.clear()
        return int(pid)

    def _collect_children(self) -> None:
        """Snapshots that end while this worker lives must not linger as zombies."""
        if signal.getsignal(signal.SIGCHLD) is signal.SIG_DFL:
            signal.signal(signal.SIGCHLD, self._collect)
            signal.siginterrupt(signal.SIGCHLD, False)

    def _collect(self, *signal_arguments: Any) -> None:
        for pid in [*self.children]:
            with contextlib.suppress(ChildProcessError):
                if not os.waitpid(pid, os.WNOHANG)[0]:
                    continue
            self.children.discard(pid)


def _has_data(control: socket.socket) -> bool:
    try:
        return bool(control.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    except OSError:
        return False
