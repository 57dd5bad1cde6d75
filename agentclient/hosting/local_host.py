"""A host with one session, which answers its client by direct calls."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import multiprocessing.util
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from agentclient.errors import RefusedError
from agentclient.hosting.start_methods import context_for
from agentclient.hosting.starter import EnvFn, ProcessStarter
from agentclient.servers.launching import PathLike
from agentclient.servers.programs import pack_program
from envserver.host.host import Host
from envserver.host.interpreters import locate, require_packages
from envserver.host.polled_children import PolledChildren
from envserver.host.quotas import Quota
from envserver.host.refusals import RefusalError
from envserver.host.session import Session
from envserver.host.snapshots import Snapshots
from envserver.host.starter import Starter, WorkerStarter
from envserver.link.inheritance import file_holding
from envserver.link.kernel import kernel
from envserver.text.specs import DROP_IN
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Offer, Original, Plan
from envserver.wire.worker_sizes import divide_evenly

_MAX_MESSAGE, _MAX_SNAPSHOTS = 2000 * 2**20, 1024


@dataclass(frozen=True)
class Hosting:
    """How a drop-in vector's workers are to run."""

    original: Original
    start_method: str | None
    daemon: bool
    restarts: bool
    timeout: float | None
    python: PathLike | None
    debug: bool
    max_concurrency: int | None = None
    is_shareable: bool | None = None  # What one environment has shown, if one has been made.


class LocalHost:
    def __init__(self, env_fns: Sequence[EnvFn], hosting: Hosting) -> None:
        self._env_fns, self._hosting = env_fns, hosting
        self._held = contextlib.ExitStack()
        self.starter: ProcessStarter | None = None  # Unless another Python runs the workers.
        self.session: Session | None = None
        # At the program's end, this comes before `multiprocessing` waits for its children.
        self._at_exit = multiprocessing.util.Finalize(None, self.finish, (0,), exitpriority=0)

    def ask(self, request: pb.Request, timeout: float) -> pb.Reply:
        try:
            if self.session is None:
                self.session = Session(self._make_host(request.open.vector))
                self._held.callback(self.session.close)
                return self.session.open(request.open)
            self.children.poll()
            return self.session.answer(request)
        except RefusalError as refusal:
            raise RefusedError(str(refusal)) from None

    def _make_host(self, vector: pb.Vector) -> Host:
        hosting, context = self._hosting, context_for(self._hosting.start_method)
        offer = Offer(
            DROP_IN, DROP_IN, python=_usable_python(hosting.python) if hosting.python else None
        )
        children = self.children = self._held.enter_context(contextlib.closing(PolledChildren()))
        forks = context.get_start_method() == "fork"
        starter: Starter
        if offer.python:
            program = file_holding(pack_program(self._env_fns, other_python=True).to_bytes())
            self._held.callback(os.close, program)
            starter = WorkerStarter(children, (), hosting.debug, program)
        else:
            starter = self.starter = ProcessStarter(
                children, self._env_fns, context, hosting.daemon
            )
            self._held.callback(starter.close)
            if hosting.restarts and forks:
                starter.keep_a_spare()
        plan = Plan(
            offer,
            _MAX_MESSAGE,
            debug=hosting.debug,
            original=hosting.original,
            max_concurrency=hosting.max_concurrency,
            restarts=("fork" if forks or offer.python else "spawn") if hosting.restarts else None,
        )
        unlimited = functools.partial(Quota, flag="", limit=sys.maxsize)
        return Host(
            plans={DROP_IN: plan},
            environments={DROP_IN: pb.Environment(name=DROP_IN, shareable=self._may_share(vector))},
            starter=starter,
            snapshots=Snapshots(
                Quota("snapshots", "one for each worker", _MAX_SNAPSHOTS), children
            ),
            envs=unlimited("environments"),
            workers=unlimited("workers"),
            cpus=kernel.usable_cpus(),
            max_message=_MAX_MESSAGE,
            debug=hosting.debug,
            while_waiting=children.poll,
        )

    def _may_share(self, vector: pb.Vector) -> bool:
        """Each worker checks its other environments as it makes them."""
        hosting, cpus = self._hosting, kernel.usable_cpus()
        if vector.workers or vector.num_envs <= cpus or hosting.debug:
            return False
        if hosting.is_shareable is not None or not self.starter:
            return hosting.is_shareable is not False
        starts = itertools.accumulate(divide_evenly(vector.num_envs, cpus), initial=0)
        shares = itertools.starmap(range, itertools.pairwise(starts))
        return self.starter.can_share(shares, hosting.timeout or math.inf)

    def interrupt(self) -> None:
        """Have every worker close its environments and leave, as Ctrl-C has an original's."""
        for worker in self.session.workers if self.session else ():
            is_busy = worker.is_busy()
            worker.hang_up()
            if is_busy:
                worker.child.kill(signal.SIGINT)

    def kill(self) -> None:
        for worker in self.session.workers if self.session else ():
            worker.child.kill()

    def finish(self, patience: float) -> None:
        self._at_exit.cancel()
        if self.session and not patience:
            self.session.abort()
        self._held.close()


def _usable_python(given: PathLike) -> str:
    try:
        require_packages(python := locate(os.fspath(given)))
    except ValueError as error:
        raise RefusedError(str(error)) from None
    return python
