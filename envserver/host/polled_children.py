"""The children of a host that lives in a user's program, where it starts no thread."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from multiprocessing.process import BaseProcess

from envserver.host.children import Child, Children
from envserver.host.forks import closed_in_forks
from envserver.link.kernel import kernel


class PolledChildren(Children):
    """Whoever waits for a worker calls `poll` now and then."""

    def __init__(self) -> None:
        super().__init__()
        self.adopts_orphans = kernel.CAN_ADOPT
        self.processes: dict[int, BaseProcess] = {}  # Those that `multiprocessing` has started.
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self._exits = closed_in_forks(os.fdopen(reading, "rb", buffering=0))
        self.exits = closed_in_forks(os.fdopen(writing, "wb", buffering=0))

    def keeper_pipe(self, child: Child) -> int | None:
        try:
            if child.pid not in self.processes:
                os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:  # It has a keeper already.
            return None
        return self.exits.fileno()

    def wait(self, child: Child, seconds: float) -> bool:
        deadline, pause = time.monotonic() + seconds, 0.001
        self.poll()
        while not child.ended.done() and time.monotonic() < deadline:
            time.sleep(pause := min(1.2 * pause, 0.02))
            self.poll()
        return child.ended.done()

    def poll(self) -> None:
        codes = {pid: code for pid in self._living if (code := self._exit_code(pid)) is not None}
        for line in (self._exits.readall() or b"").splitlines():
            pid, code = map(int, line.split())
            codes[pid] = code
        self._report({self._living.pop(pid): codes[pid] for pid in codes.keys() & self._living})

    def _exit_code(self, pid: int) -> int | None:
        """One that has vanished counts as killed, unless its keeper has said otherwise."""
        if process := self.processes.get(pid):
            if process.exitcode is None and _exists(pid):
                return None
            process.join(1)  # A fork server tells a moment after it has reaped.
            del self.processes[pid]
            return -signal.SIGKILL if process.exitcode is None else process.exitcode
        with contextlib.suppress(ChildProcessError):
            found, status = os.waitpid(pid, os.WNOHANG)
            return os.waitstatus_to_exitcode(status) if found else None
        return None if _exists(pid) else -signal.SIGKILL

    def close(self) -> None:
        for child in [*self._living.values()]:
            child.kill()
        for child in [*self._living.values()]:
            self.wait(child, 2)
        super().close()
        self._exits.close()
        self.exits.close()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True
