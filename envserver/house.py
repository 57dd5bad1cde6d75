"""What all the sessions of one server share."""

from __future__ import annotations

import difflib
from dataclasses import dataclass, field

import grpc

from envserver.doorman import Doorman
from envserver.limits import Quota, StatusError
from envserver.metrics import Metrics
from envserver.offer import Plan
from envserver.process import Nursery, build, dismiss
from envserver.wire import envserver_pb2 as pb
from envserver.wire.text import innermost_place


class LoadError(Exception):
    """An offered environment cannot be made."""


@dataclass
class House:
    plans: dict[str, Plan]  # For one environment of each offer, by name.
    sessions: Quota
    envs: Quota
    workers: Quota
    watchers: Quota
    max_message: int
    metrics: Metrics
    renderable: bool
    cpus: int
    environments: dict[str, pb.Environment] = field(default_factory=dict)
    nursery: Nursery = field(default_factory=Nursery)
    doorman: Doorman = field(default_factory=Doorman)

    def load(self) -> None:
        """Make each offer once, so that a mistake shows now and not in the first session."""
        plans = list(self.plans.values())
        for start in range(0, len(plans), self.cpus):
            workers = [self.nursery.start(plan) for plan in plans[start : start + self.cpus]]
            try:
                for worker in workers:
                    built = build([worker], timeout=float("inf"))
                    if isinstance(built, pb.Failure):
                        raise LoadError(f"cannot load {worker.plan.offer.spec}: {_why(built)}")
                    self.environments[worker.plan.offer.name] = built[0].environment
            finally:
                dismiss(workers)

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
    message = failure.message.replace("environment 0 failed while it was being made: ", "")
    return message + innermost_place(failure.traceback)
