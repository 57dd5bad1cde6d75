"""The server's side of the templates, from which workers are forked. See worker/template.py."""

from __future__ import annotations

import logging
import os
import socket
import threading
from collections.abc import Callable

from envserver.host.children import Children
from envserver.host.forks import control_pair
from envserver.link.descriptors import receive_message
from envserver.link.inheritance import Descriptors, send_job
from envserver.wire.plan import TrialReport

log = logging.getLogger("envserver")

_IMPORT_SECONDS = 300.0
_FORK_SECONDS = 30.0


class Template:
    """Once it cannot be used, every fork raises ChildProcessError."""

    def __init__(
        self, name: str, children: Children, spawn: Callable[[str, socket.socket], int]
    ) -> None:
        """`spawn` is given the template's mark and its end of the socket."""
        self._name = name
        self._children = children
        self._lock = threading.Lock()
        self._has_imported = False
        self._socket, theirs = control_pair()
        with theirs:
            self._child = children.start(lambda mark: spawn(mark, theirs), lambda: None)

    def with_libraries(self, offer: str, trial: TrialReport) -> Template:
        """Another, which goes on to import the trial's libraries in the background."""

        def spawn(mark: str, theirs: socket.socket) -> int:
            return self.fork({"trial": trial.to_json(), "mark": mark}, {"control": theirs.fileno()})

        return Template(offer, self._children, spawn)

    def fork(self, job: dict[str, str], descriptors: Descriptors) -> int:
        with self._lock:
            if self._socket.fileno() < 0:
                raise ChildProcessError(0, "its template has ended")
            try:
                if not self._has_imported:
                    if objection := self._receive(_IMPORT_SECONDS):
                        raise OSError(objection)
                    self._has_imported = True
                send_job(self._socket, job, descriptors)
                pid = int(self._receive(_FORK_SECONDS))
            except OSError as error:
                log.info("workers of %s do their own imports, because %s", self._name, error)
                self._socket.close()
                self._child.kill()
                raise ChildProcessError(0, str(error)) from error
        if pid < 0:  # The system has no room now. The template is still good.
            raise OSError(-pid, os.strerror(-pid))
        return pid

    def close(self) -> None:
        self._socket.close()

    def _receive(self, seconds: float) -> str:
        self._socket.settimeout(seconds)
        if (message := receive_message(self._socket)) is None:
            raise OSError("their template has ended")
        return message[0].decode()
