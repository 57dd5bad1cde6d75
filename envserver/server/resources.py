"""What all the sessions of one server share."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import difflib
import math
import re
from dataclasses import dataclass, field

import grpc

from envserver.host.processes import WorkerProcess, build, end_workers
from envserver.host.quotas import Quota
from envserver.host.snapshots import Snapshots
from envserver.host.starter import WorkerStarter
from envserver.link.ends import LinkClosedError, ServerLink
from envserver.link.turns import COMMAND
from envserver.server.metrics import Metrics
from envserver.server.relay.step_listener import StepListener
from envserver.server.relay.ticket_listener import TicketListener
from envserver.server.status import StatusError
from envserver.server.watching.drawing import DrawingGuard
from envserver.text.escaping import innermost_place
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Plan, TrialReport

_FINDING = re.compile(r"envserver/worker/|importlib|gymnasium/envs/registration\.py")


class LoadError(ValueError):
    """An offered environment cannot be made."""


@dataclass
class Resources:
    plans: dict[str, Plan]  # For one environment of each offer, by name.
    sessions: Quota
    envs: Quota
    workers: Quota
    watchers: Quota
    max_message: int
    metrics: Metrics
    renderable: bool
    cpus: int
    starter: WorkerStarter
    snapshots: Snapshots
    debug: bool
    environments: dict[str, pb.Environment] = field(default_factory=dict)
    ticket_listener: TicketListener = field(default_factory=TicketListener)
    step_listener: StepListener | None = None
    drawing_guards: dict[str, DrawingGuard] = field(  # By an offer's name.
        default_factory=lambda: collections.defaultdict(DrawingGuard)
    )

    def load(self) -> None:
        """Make each offer once, so that a mistake shows now and not in the first session."""
        plans = [dataclasses.replace(plan, trial=True) for plan in self.plans.values()]
        if plans[0].private:  # Its only session opens next, and an extra `env_fn()` may do harm.
            self.environments = {name: pb.Environment(name=name) for name in self.plans}
            return
        for start in range(0, len(plans), self.cpus):
            workers: list[WorkerProcess] = []
            with contextlib.ExitStack() as links:
                try:
                    for plan in plans[start : start + self.cpus]:
                        link = ServerLink(1, self.max_message)
                        links.callback(link.close)
                        workers.append(self.starter.start(plan, link))
                    for worker in workers:
                        self._hear_trial(worker)
                finally:
                    end_workers(workers)

    def _hear_trial(self, worker: WorkerProcess) -> None:
        offer = worker.plan.offer
        built = build([worker], timeout=math.inf)
        if isinstance(built, pb.Failure):
            raise LoadError(f"cannot load {offer.spec}: {_why(built)}")
        self.environments[offer.name] = built[0].opened.environment
        worker.link.post(COMMAND, b"")
        worker.link.wait(math.inf)
        with contextlib.suppress(LinkClosedError):
            self.starter.learn(offer, TrialReport.from_json(worker.link.take()[1].decode()))

    def find(self, name: str) -> Plan:
        if not name:
            return next(iter(self.plans.values()))
        if name not in self.plans:
            close = difflib.get_close_matches(name[:200], self.plans, n=1)
            raise StatusError(
                grpc.StatusCode.NOT_FOUND,
                f"the server offers no environment {name[:200]!r}"
                + (f" (did you mean {close[0]}?)" if close else "")
                + f"; it offers {', '.join(self.plans)}",
            )
        return self.plans[name]


def _why(failure: pb.Failure) -> str:
    """With the whole traceback, unless no code ran but ours and what finds an environment."""
    message = failure.message.replace("environment 0 failed while it was being made: ", "")
    files = re.findall(r'^  File "(.*)", line', failure.traceback, re.MULTILINE)
    if "pip install" in message or all(map(_FINDING.search, files)):
        return message + innermost_place(failure.traceback)
    return f"{message}\n\n{failure.traceback.rstrip()}"
