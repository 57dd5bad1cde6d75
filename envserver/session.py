"""A session's workers: dividing the environments among them, replacing one, and ending all."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import math
from time import monotonic

import grpc

from envserver.audience import Audience
from envserver.failures import failure
from envserver.house import House
from envserver.limits import StatusError
from envserver.offer import Plan
from envserver.process import WorkerProcess, build, dismiss
from envserver.wire import PROTOCOL_VERSION
from envserver.wire import envserver_pb2 as pb
from envserver.wire.dividing import divide_evenly
from envserver.wire.link import STEPS
from envserver.wire.text import one_line

log = logging.getLogger("envserver")
_ids = itertools.count(1)


class Session:
    """Used by its stream's thread alone, except for `abort`, `listing` and `audience`."""

    def __init__(self, house: House, peer: str) -> None:
        self.house = house
        self.id = next(_ids)
        self.workers: list[WorkerProcess] = []
        self.offers: list[pb.Worker] = []  # What the client has been told about each worker.
        self.timeout = math.inf
        self.audience = Audience(lambda: list(self.workers))
        self._peer = peer
        self._held = contextlib.ExitStack()
        self._aborted = False
        self._opened_at: float | None = None
        self._retired_steps = 0

    def open(self, request: pb.Open) -> pb.Reply:
        house = self.house
        if request.protocol_version != PROTOCOL_VERSION:
            raise StatusError(
                grpc.StatusCode.FAILED_PRECONDITION,
                f"the client speaks protocol version {request.protocol_version} and this server "
                f"speaks version {PROTOCOL_VERSION}; upgrade the older one",
            )
        plan = self._check(request)
        self._held.enter_context(house.envs.hold(plan.num_envs))
        sizes = self._worker_sizes(plan, request.vector)
        self._held.enter_context(house.workers.hold(len(sizes)))
        self.timeout = request.timeout_seconds or math.inf
        for first, size in zip(itertools.accumulate([plan.first_env, *sizes]), sizes, strict=False):
            self.workers.append(
                self._start(dataclasses.replace(plan, first_env=first, num_envs=size))
            )
        built = self._build(self.workers)
        if isinstance(built, pb.Failure):
            return pb.Reply(failure=built)
        self.offers = built
        self._opened_at = monotonic()
        house.metrics.count("sessions_opened", plan.offer.name)
        log.info(
            "session %d opened for %s: %s, environments %d, workers %d",
            *(self.id, self._peer, plan.offer.name, plan.num_envs, len(sizes)),
        )
        opened = pb.Opened(
            session_id=self.id,
            environment=self._environment,
            workers=self.offers,
            max_message_bytes=house.max_message,
        )
        return pb.Reply(opened=opened)

    def _check(self, request: pb.Open) -> Plan:
        plan = self.house.find(request.env)
        name = plan.offer.name
        if not request.timeout_seconds >= 0:
            raise _invalid("the timeout must be a positive number of seconds")
        modes = self.house.environments[name].render_modes
        mode = request.render_mode
        if mode and mode not in modes and mode.removesuffix("_list") not in modes:
            raise _invalid(f"{name} has no render mode {mode[:50]!r}; it has {list(modes)}")
        if self.house.renderable and not mode:
            mode = next((each for each in ("rgb_array", "ansi") if each in modes), "")
        plan = dataclasses.replace(
            plan, render_mode=mode or None, may_not_render=mode != request.render_mode
        )
        if not request.HasField("vector"):
            if plan.offer.native_vector:
                raise _invalid(f"{name} is served as a native vector; open it with make_vec")
            return plan
        vector = request.vector
        if vector.num_envs < 1 or vector.first_env + vector.num_envs >= 2**32:
            raise _invalid("a vector needs at least one environment, numbered below 2**32")
        if vector.autoreset not in pb.Vector.Autoreset.values():
            raise _invalid(f"this server knows no autoreset mode {vector.autoreset}")
        return dataclasses.replace(
            plan, first_env=vector.first_env, num_envs=vector.num_envs, autoreset=vector.autoreset
        )

    def _worker_sizes(self, plan: Plan, vector: pb.Vector) -> list[int]:
        offer, count, asked = plan.offer, plan.num_envs, list(vector.worker_sizes)
        fixed = [count] if offer.native_vector else [1] * count if offer.isolate else None
        if asked and (sum(asked) != count or not all(asked) or fixed not in (None, asked)):
            raise _invalid(f"{offer.name} cannot be divided among workers as was asked")
        workers = vector.workers or offer.default_workers(count, self.house.cpus)
        return asked or fixed or divide_evenly(count, workers)

    def _start(self, plan: Plan) -> WorkerProcess:
        try:
            worker = self.house.nursery.start(plan, self._require_stream)
        except OSError as error:
            message = f"the server cannot start a worker: {error.strerror}"
            raise StatusError(grpc.StatusCode.RESOURCE_EXHAUSTED, message) from error
        self.house.metrics.follow(worker)
        return worker

    def _require_stream(self) -> None:
        if self._aborted:
            raise StatusError(grpc.StatusCode.CANCELLED, "the stream has ended")

    def _build(self, workers: list[WorkerProcess]) -> list[pb.Worker] | pb.Failure:
        self._require_stream()  # It may have ended before `abort` could see these workers.
        built = build(workers, self.timeout)
        if isinstance(built, pb.Failure):
            return self.report(built)
        if not self.offers:
            self._environment = built[0].environment
        for worker, each in zip(workers, built, strict=True):
            if _spaces(each.environment) != _spaces(self._environment):
                first = range(worker.plan.first_env, worker.plan.first_env + 1)
                what = "has other spaces than the first; a vector's must all be the same"
                return self.report(failure(pb.Failure.RAISED, what, first))
        offers = [each.workers[0] for each in built]
        for worker, offer in zip(workers, offers, strict=True):
            worker.link.share_cores(len(self.workers), self.house.cpus)
            offer.MergeFrom(pb.Worker(pid=worker.pid, ticket=self.house.doorman.issue(worker.link)))
        return offers

    def stop_worker(self, index: int) -> pb.Failure:
        return self.report(self.workers[index].stop(self.timeout))

    def restart_worker(self, index: int) -> pb.Reply:
        old = self.workers[index]
        self.workers[index] = self._start(old.plan)
        self._retire([old], [self.offers[index]])
        self.house.metrics.count("restarts", old.plan.offer.name)
        log.warning("session %d: restarting worker %d", self.id, index)
        built = self._build([self.workers[index]])
        if isinstance(built, pb.Failure):
            self.workers[index].kill()
            return pb.Reply(failure=built)
        self.offers[index] = built[0]
        return pb.Reply(restarted=built[0])

    def listing(self) -> pb.LiveSession | None:
        """None unless it is open."""
        workers = list(self.workers)
        if self._opened_at is None or not workers:
            return None
        return pb.LiveSession(
            id=self.id,
            env=self._environment.name,
            num_envs=sum(worker.plan.num_envs for worker in workers),
            peer=self._peer,
            steps=self._retired_steps + sum(worker.link.words[STEPS] for worker in workers),
            seconds=monotonic() - self._opened_at,
        )

    def report(self, what: pb.Failure) -> pb.Failure:
        if not self._aborted:
            log.warning("session %d: %s", self.id, one_line(what.message))
        return what

    def abort(self) -> None:
        """Wake the session's thread, whatever it waits for: the stream has ended."""
        self._aborted = True
        for worker in list(self.workers):
            worker.link.hang_up()

    def close(self) -> None:
        workers, self.workers = self.workers, []
        self._retire(workers, self.offers)
        self._held.close()
        if self._opened_at is not None:
            self.house.metrics.count("sessions_closed", self._environment.name)
            seconds = monotonic() - self._opened_at
            log.info("session %d closed: %d steps in %.1f s", self.id, self._retired_steps, seconds)

    def _retire(self, workers: list[WorkerProcess], offers: list[pb.Worker]) -> None:
        for offer in offers:
            self.house.doorman.revoke(offer.ticket)
        dismiss(workers)
        for worker in workers:
            self.house.metrics.retire(worker)
            self._retired_steps += worker.link.words[STEPS]


def _spaces(environment: pb.Environment) -> tuple[pb.Space, pb.Space]:
    return environment.observation_space, environment.action_space


def _invalid(message: str) -> StatusError:
    return StatusError(grpc.StatusCode.INVALID_ARGUMENT, message)
