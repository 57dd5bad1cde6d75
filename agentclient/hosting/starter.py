"""Starts a drop-in vector's workers as its original does: by `multiprocessing`."""

from __future__ import annotations

import contextlib
import functools
import math
import socket
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.process import BaseProcess
from time import monotonic
from typing import Any, NamedTuple

from agentclient.errors import RefusedError, also
from envserver.host.children import Child
from envserver.host.forks import control_pair
from envserver.host.polled_children import PolledChildren
from envserver.host.processes import WorkerProcess
from envserver.host.starter import inheritance
from envserver.host.templates import Template
from envserver.link.descriptors import receive_message
from envserver.link.ends import HostLink
from envserver.link.inheritance import send_job
from envserver.link.waiting import readable
from envserver.wire.plan import Plan
from envserver.worker.child import PickledEnvFns, run_child, run_spare

EnvFn = Callable[[], Any]


class _Started(NamedTuple):
    """A process that waits for its plan."""

    child: Child
    control: socket.socket


class ProcessStarter:
    def __init__(
        self, children: PolledChildren, env_fns: Sequence[EnvFn], context: Any, daemon: bool
    ) -> None:
        self.processes: dict[int, BaseProcess] = {}  # By the first environment of each.
        self._children, self._env_fns = children, env_fns
        self._context, self._daemon = context, daemon
        self._pilots: dict[int, _Started] = {}
        self._spare: Template | None = None

    def keep_a_spare(self) -> None:
        """For restarts, which must not fork the program as it will be, with threads and a GPU."""
        everything = range(len(self._env_fns))
        spawn = functools.partial(self._spawn, run_spare, everything, "spare")
        self._spare = Template("this vector", self._children, spawn)

    def can_share(self, shares: Iterable[range], timeout: float) -> bool:
        """It makes the first environment of each share, in a process that will be its worker."""
        self._pilots = {each.start: self._start(each, is_pilot=True) for each in shares}
        verdicts = {first: self._verdict(pilot, timeout) for first, pilot in self._pilots.items()}
        for first in [first for first, verdict in verdicts.items() if verdict is None]:
            self._pilots.pop(first).child.kill()  # Its successor will fail too, and be explained.
        return all(verdicts.values())

    def _verdict(self, pilot: _Started, timeout: float) -> bytes | None:
        """Its first message says only that its Python has started."""
        for seconds in (math.inf, timeout):
            deadline = monotonic() + seconds
            while not readable([pilot.control.fileno()], monotonic() + 0.1):
                if self._children.wait(pilot.child, 0) or monotonic() > deadline:
                    return None
            if (message := receive_message(pilot.control)) is None:
                return None
            verdict = message[0]
        return verdict

    def start(self, plan: Plan, link: HostLink, check: Callable[[], None]) -> WorkerProcess:
        if plan.is_restart and self._spare:
            return self._fork_spare(self._spare, plan, link)
        pilot = self._pilots.pop(plan.first_env, None)
        child, control = pilot or self._start(plan.session_rows, is_pilot=False)
        worker = WorkerProcess(plan, link, self._children, control, child)
        with inheritance(plan, link) as descriptors:
            try:
                send_job(control, {}, descriptors)
            except ConnectionError:  # It has ended, and is asked why when it does not answer.
                worker.has_ended(2)
                worker.hang_up()
        return worker

    def _fork_spare(self, spare: Template, plan: Plan, link: HostLink) -> WorkerProcess:
        ours, theirs = control_pair()
        with theirs, inheritance(plan, link) as descriptors:
            descriptors |= {"control": theirs.fileno(), "exits": self._children.exits.fileno()}
            return WorkerProcess(
                plan,
                link,
                self._children,
                ours,
                lambda mark: spare.fork({"mark": mark}, descriptors),
            )

    def _start(self, envs: range, is_pilot: bool) -> _Started:
        ours, theirs = control_pair()
        target = functools.partial(run_child, is_pilot=is_pilot)
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            spawn = functools.partial(self._spawn, target, envs, envs.start, control=theirs)
            child = self._children.start(spawn, lambda: None)
            on_failure.pop_all()
        self.processes[envs.start] = self._children.processes[child.pid]
        return _Started(child, ours)

    def _spawn(
        self, target: Any, envs: range, name: object, mark: str, control: socket.socket
    ) -> int:
        env_fns = PickledEnvFns({env: self._env_fns[env] for env in envs})
        process = self._context.Process(
            target=target, name=f"Worker-{name}", args=(control, mark, env_fns), daemon=self._daemon
        )
        try:
            process.start()
        except (TypeError, RuntimeError) as error:
            raise also(
                RefusedError(
                    f"an env_fn cannot be sent to a worker ({error}). Let the function that makes "
                    "the environment create such an object itself"
                ),
                type(error),
            ) from error
        self._children.processes[process.pid] = process
        return int(process.pid)

    def close(self) -> None:
        for pilot in self._pilots.values():
            pilot.control.close()
        if self._spare:
            self._spare.close()
