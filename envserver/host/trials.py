"""Makes each offer once, so that a mistake shows at the start and not in the first session."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import re

from envserver.host.host import Host
from envserver.host.processes import WorkerProcess, build, end_workers
from envserver.host.starter import WorkerStarter
from envserver.link.ends import HostLink
from envserver.link.turns import COMMAND
from envserver.text.escaping import innermost_place
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import TrialReport

_FINDING = re.compile(r"envserver/worker/|importlib|gymnasium/envs/registration\.py")


def try_offers(host: Host, starter: WorkerStarter) -> None:
    """Raises ValueError if one cannot be made."""
    plans = [dataclasses.replace(plan, trial=True) for plan in host.plans.values()]
    for start in range(0, len(plans), host.cpus):
        workers: list[WorkerProcess] = []
        with contextlib.ExitStack() as links:
            try:
                for plan in plans[start : start + host.cpus]:
                    link = links.enter_context(contextlib.closing(HostLink(1, host.max_message)))
                    workers.append(starter.start(plan, link))
                for worker in workers:
                    _hear(host, starter, worker)
            finally:
                end_workers(workers)


def _hear(host: Host, starter: WorkerStarter, worker: WorkerProcess) -> None:
    offer = worker.plan.offer
    built = build([worker], timeout=math.inf)
    if isinstance(built, pb.Failure):
        raise ValueError(f"cannot load {offer.spec}: {_why(built)}")
    host.environments[offer.name] = built[0].opened.environment
    worker.post(COMMAND, math.inf)
    if isinstance(report := worker.answer(), bytes):
        starter.learn(offer, TrialReport.from_json(report.decode()))


def _why(failure: pb.Failure) -> str:
    """With the whole traceback, unless no code ran but ours and what finds an environment."""
    message = failure.message.replace("environment 0 failed while it was being made: ", "")
    files = re.findall(r'^  File "(.*)", line', failure.traceback, re.MULTILINE)
    if "pip install" in message or all(map(_FINDING.search, files)):
        return message + innermost_place(failure.traceback)
    return f"{message}\n\n{failure.traceback.rstrip()}"
