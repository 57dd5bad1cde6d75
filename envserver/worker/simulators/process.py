"""One run of a simulator's program: its process, its output and its socket."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import subprocess
import threading
import tty
from pathlib import Path
from time import monotonic

_KEPT_BYTES, _SHOWN_LINES = 2000, 15
_LOOK_SECONDS = 0.05  # Between two looks at whether it has exited.


class Process:
    """Its methods raise EOFError once it has gone, and TimeoutError at a deadline."""

    def __init__(
        self, command: list[str], folder: Path, variables: dict[str, str], debug: bool
    ) -> None:
        """With `debug` it has the terminal, for a debugger."""
        self._path, self._last_output = folder / "socket", b""
        self._path.unlink(missing_ok=True)
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(str(self._path))
        self._socket.listen(1)
        self._copying: threading.Thread | None = None
        self._debug = debug
        with contextlib.ExitStack() as stack:
            output = None if debug else self._open_output(stack)
            self._child = subprocess.Popen(
                command,
                cwd=folder / "scratch",
                env={**os.environ, **variables, "ENVSERVER_SOCKET": str(self._path)},
                stdin=None if debug else subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=not debug,
            )

    def _open_output(self, stack: contextlib.ExitStack) -> int:
        """A terminal, because C and Fortran would hold back what they print into a pipe."""
        ours, theirs = os.openpty()
        stack.callback(os.close, theirs)
        tty.setraw(theirs)
        self._copying = threading.Thread(target=self._copy_output, args=[ours], daemon=True)
        self._copying.start()
        return theirs

    def _copy_output(self, terminal: int) -> None:
        with contextlib.suppress(OSError):  # The last process that could write to it has gone.
            while printed := os.read(terminal, 2**16):
                self._last_output = (self._last_output + printed)[-_KEPT_BYTES:]
                with contextlib.suppress(OSError):
                    while printed:
                        printed = printed[os.write(1, printed) :]
        os.close(terminal)

    def last_output(self) -> str:
        """Call it after `end`."""
        return "\n".join(self._last_output.decode(errors="replace").splitlines()[-_SHOWN_LINES:])

    def accept(self, deadline: float) -> None:
        """A second connection is refused."""
        self._await(deadline)
        with self._socket as listener:
            self._socket = listener.accept()[0]

    def _await(self, deadline: float) -> None:
        """A child of the program may keep the socket open after the program's end."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        while not poller.poll(1000 * _LOOK_SECONDS):
            if self._child.poll() is not None and not poller.poll(0):
                raise EOFError
            if monotonic() > deadline:
                raise TimeoutError

    def send(self, message: bytes) -> None:
        try:
            self._socket.sendall(message)
        except ConnectionError:
            raise EOFError from None

    def receive(self, most: int, deadline: float) -> bytes:
        self._await(deadline)
        with contextlib.suppress(ConnectionError):
            if received := self._socket.recv(most):
                return received
        raise EOFError

    def end(self, seconds: float) -> int | None:
        """Hang up, and kill what is left after so long. Returns its exit code, if it exited."""
        self._socket.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(seconds)
        code = self._child.returncode
        with contextlib.suppress(OSError):
            self._child.kill() if self._debug else os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        if self._copying:
            self._copying.join(10 * _LOOK_SECONDS)
        return code
