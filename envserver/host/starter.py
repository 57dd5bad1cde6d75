"""Starts workers in the quickest way that is safe for their offer."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from envserver.host.children import Children, execute
from envserver.host.forks import control_pair
from envserver.host.interpreters import variables_for
from envserver.host.processes import WorkerProcess
from envserver.host.templates import Template
from envserver.link.ends import HostLink
from envserver.link.inheritance import LINK, Descriptors, command_line, file_holding
from envserver.link.kernel import kernel
from envserver.text.commandline import python_running
from envserver.wire.plan import Offer, Plan, TrialReport


class Starter(Protocol):
    def start(self, plan: Plan, link: HostLink, check: Callable[[], None]) -> WorkerProcess:
        """`check` may raise, to give up waiting for a turn."""


class WorkerStarter:
    """Forks from the offer's own template, or else from a bare one, or else executes Python."""

    def __init__(
        self, children: Children, templates: Iterable[str | None], debug: bool, program: int | None
    ) -> None:
        """It makes a bare template for each of the Pythons in `templates`."""
        self.children = children
        self._debug = debug
        self._program: Descriptors = {} if program is None else {"program": program}
        self._bare: dict[str | None, Template] = {}  # They have only what every worker needs.
        for python in templates if self.children.adopts_orphans else ():
            spawn = functools.partial(self._execute_template, python)
            self._bare[python] = Template("any environment", self.children, spawn)
        self._templates: dict[str, Template] = {}
        self._queue = threading.Lock()
        self._starting: list[WorkerProcess] = []
        self._most_starting = 2 * kernel.usable_cpus()

    def _execute_template(self, python: str | None, mark: str, theirs: socket.socket) -> int:
        control = theirs.fileno()
        command = [*python_running("envserver.worker.template", python), str(control)]
        return execute(command, [control], variables_for(python), self._debug, mark)

    def learn(self, offer: Offer, trial: TrialReport) -> None:
        if (bare := self._bare.get(offer.python)) and trial.libraries:
            with contextlib.suppress(OSError):
                self._templates[offer.name] = bare.with_libraries(offer.name, trial)

    def start(
        self, plan: Plan, link: HostLink, check: Callable[[], None] = lambda: None
    ) -> WorkerProcess:
        check()
        ours, theirs = control_pair()
        with theirs, contextlib.ExitStack() as on_failure, inheritance(plan, link) as descriptors:
            on_failure.enter_context(ours)
            descriptors |= {"control": theirs.fileno(), **self._program}
            new = functools.partial(WorkerProcess, plan, link, self.children, ours)
            worker = self._fork(plan.offer, new, descriptors) or self._execute(
                plan.offer, new, descriptors, check
            )
            on_failure.pop_all()
        return worker

    def _fork(
        self, offer: Offer, new: Callable[..., WorkerProcess], descriptors: Descriptors
    ) -> WorkerProcess | None:
        for each in filter(None, (self._templates.get(offer.name), self._bare.get(offer.python))):
            with contextlib.suppress(ChildProcessError):
                return new(lambda mark, each=each: each.fork({"mark": mark}, descriptors))
        return None

    def _execute(
        self,
        offer: Offer,
        new: Callable[..., WorkerProcess],
        descriptors: Descriptors,
        check: Callable[[], None],
    ) -> WorkerProcess:
        """A hundred Pythons starting at once would starve the server and every other session."""
        with self._queue:
            while True:
                check()
                self._starting = [worker for worker in self._starting if worker.is_starting()]
                if len(self._starting) < self._most_starting:
                    break
                time.sleep(0.01)
            command, variables = (
                command_line(offer.python, descriptors),
                variables_for(offer.python),
            )
            spawn = functools.partial(
                execute, command, [*descriptors.values()], variables, self._debug
            )
            self._starting.append(new(spawn))
            return self._starting[-1]


@contextlib.contextmanager
def inheritance(plan: Plan, link: HostLink) -> Iterator[Descriptors]:
    """The descriptors that give a process its place in a session."""
    descriptors: Descriptors = dict(zip(LINK, link.worker_descriptors, strict=True))
    plan_file = descriptors["plan"] = file_holding(plan.to_json().encode())
    try:
        yield descriptors
    finally:
        os.close(plan_file)
