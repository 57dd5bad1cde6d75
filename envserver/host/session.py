"""A session's workers: starting them, replacing one or all, and ending them."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import itertools
import logging
import math
import socket
from collections.abc import Iterator
from time import monotonic

import grpc

from envserver.host.planning import check_basics, plan_session, plan_workers, worker_sizes
from envserver.host.processes import WorkerProcess, build, end_workers
from envserver.host.snapshots import Copy, SnapshotError, hear_forks
from envserver.link.block import STEPS
from envserver.link.ends import FramePair, ServerLink
from envserver.server.resources import Resources
from envserver.server.status import StatusError
from envserver.server.watching.watchers import Watchers
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb
from envserver.wire.failures import failure
from envserver.wire.plan import Kind, Plan

log = logging.getLogger("envserver")
_ids = itertools.count(1)


class Session:
    """Used by its stream's thread alone, except for `abort`, `listing` and `watchers`."""

    link: ServerLink

    def __init__(self, resources: Resources, peer: str) -> None:
        self.resources = resources
        self.id = next(_ids)
        self.workers: list[WorkerProcess] = []
        self.described: list[pb.Worker] = []  # What the client has been told about each worker.
        self.timeout = math.inf
        self.watchers = Watchers(self.workers, resources.drawing_guards)
        self._peer = peer
        self._held = contextlib.ExitStack()
        self._aborted = False
        self._opened_at: float | None = None
        self._retired_steps = 0

    def open(self, request: pb.Open) -> pb.Reply:
        resources = self.resources
        check_basics(request)
        self.timeout = math.inf if resources.debug else request.timeout_seconds or math.inf
        try:
            if request.HasField("clone_of"):
                self._start_clone(request.clone_of)
            else:
                self._start_workers(request)
        except SnapshotError as error:
            return pb.Reply(failure=error.failure)
        built = self._build(self.workers)
        if isinstance(built, pb.Failure):
            return pb.Reply(failure=built)
        self.described = built
        self._opened_at = monotonic()
        plan = self.workers[0].plan
        resources.metrics.count("sessions_opened", plan.offer.name)
        log.info(
            "session %d opened for %s: %s, environments %d, workers %d",
            *(self.id, self._peer, plan.offer.name, sum(plan.worker_sizes), len(self.workers)),
        )
        opened = pb.Opened(
            session_id=self.id,
            environment=self._environment,
            workers=self.described,
            max_message_bytes=resources.max_message,
            layout=self._layout,
        )
        self._issue_tickets(opened)
        return pb.Reply(opened=opened)

    def _start_workers(self, request: pb.Open) -> None:
        resources = self.resources
        plan = plan_session(resources, request)
        self._held.enter_context(resources.envs.hold(request.vector.num_envs or 1))
        sizes = worker_sizes(resources, plan.offer, request.vector)
        self._make_link(len(sizes))
        for each in plan_workers(resources, plan, sizes, request):
            self.workers.append(self._start(each))

    def _start_clone(self, snapshot: pb.Snapshot) -> None:
        resources = self.resources
        copy = resources.snapshots.take_for_clone(snapshot.key)
        self._held.callback(copy.control.close)
        self._held.enter_context(resources.envs.hold(1))
        self._make_link(1)
        with _refusing_when_out_of_resources():
            self.workers.append(resources.snapshots.start_clone(copy, self.link))
        resources.metrics.follow(self.workers[0])

    def _make_link(self, workers: int) -> None:
        self._held.enter_context(self.resources.workers.hold(workers))
        with _refusing_when_out_of_resources():
            self.link = ServerLink(workers, self.resources.max_message)
        self._held.callback(self.link.close)

    def _issue_tickets(self, opened: pb.Opened) -> None:
        if ticket := self.resources.ticket_listener.issue(self.link):
            opened.workers[0].ticket.CopyFrom(ticket)
            self._held.callback(self.resources.ticket_listener.revoke, ticket)
        if self.resources.step_listener:
            self._step_ticket = self.resources.step_listener.issue()
            opened.step_ticket.CopyFrom(self._step_ticket)
            self._held.callback(self._close_unclaimed_socket)

    def _close_unclaimed_socket(self) -> None:
        if unclaimed := self.claim_socket():
            unclaimed.close()

    def claim_socket(self) -> socket.socket | None:
        """The connection that has shown this session's StepTicket. It is given out once."""
        listener = self.resources.step_listener
        return listener.claim(self._step_ticket) if listener else None

    def frames(self) -> list[FramePair]:
        """The session's, and then each worker's."""
        layouts = [each.layout for each in self.described]
        single = self.workers[0].plan.kind is Kind.SINGLE
        return self.link.lay_out(layouts[0] if single else self._layout, layouts, single)

    def take_layout(self, index: int, layout: pb.Layout) -> None:
        """In a new message, because protobuf frees nothing of one until all of it goes."""
        old = self.described[index]
        self.described[index] = pb.Worker(
            first_env=old.first_env, num_envs=old.num_envs, pid=old.pid, layout=layout
        )

    def _start(self, plan: Plan) -> WorkerProcess:
        with _refusing_when_out_of_resources():
            worker = self.resources.starter.start(plan, self.link, self._require_stream)
        self.resources.metrics.follow(worker)
        return worker

    def _require_stream(self) -> None:
        if self._aborted:
            raise StatusError(grpc.StatusCode.CANCELLED, "the stream has ended")

    def _build(self, workers: list[WorkerProcess]) -> list[pb.Worker] | pb.Failure:
        self._require_stream()  # It may have ended before `abort` could see these workers.
        built = build(workers, self.timeout)
        if isinstance(built, pb.Failure):
            return self.report(built)
        if not self.described:
            self._environment, self._layout = built[0].opened.environment, built[0].opened.layout
        for worker, each in zip(workers, built, strict=True):
            if not self._suits(worker.plan, each.opened):
                first = range(worker.plan.first_env, worker.plan.first_env + 1)
                what = "has other spaces than the first; a vector's must all be the same"
                return self.report(failure(pb.Failure.RAISED, what, first))
            each.opened.workers[0].pid = worker.child.pid
            worker.plan = dataclasses.replace(worker.plan, sources=dict(each.sources))
        return [each.opened.workers[0] for each in built]

    def _suits(self, plan: Plan, opened: pb.Opened) -> bool:
        """A drop-in vector leaves the bounds to its client, as its original would judge them."""
        if plan.private:
            return opened.layout == self._layout
        return _spaces(opened.environment) == _spaces(self._environment)

    def stop_worker(self, index: int) -> pb.Failure:
        self._require_stream()
        return self.report(self.workers[index].stop(self.timeout))

    def restart_worker(self, index: int) -> pb.Reply:
        old = self.workers[index]
        self._retire([old])
        self.workers[index] = self._start(old.plan)
        self.resources.metrics.count("restarts", old.plan.offer.name)
        log.warning("session %d: restarting worker %d", self.id, index)
        built = self._build([self.workers[index]])
        if isinstance(built, pb.Failure):
            self.workers[index].kill()
            return pb.Reply(failure=built)
        self.described[index] = built[0]
        return pb.Reply(restarted=built[0])

    def take_snapshot(self, for_clone: bool) -> pb.Reply:
        try:
            if for_clone and self.workers[0].plan.kind is not Kind.SINGLE:
                raise SnapshotError("only a single environment can be cloned")
            key = self.resources.snapshots.take(self, self.workers, for_clone)
        except SnapshotError as error:
            return pb.Reply(failure=error.failure)
        return pb.Reply(snapshot=pb.Snapshot(key=key))

    def restore(self, key: bytes) -> pb.Reply:
        try:
            snapshot = self.resources.snapshots.find(self, key)
            with snapshot.lock:
                answers = self._replace_workers(snapshot.copies)
        except SnapshotError as error:
            return pb.Reply(failure=error.failure)
        restored = pb.Restored(pids=[worker.child.pid for worker in self.workers])
        if answers[0].HasField("shape"):
            restored.reshaped.CopyFrom(answers[0].shape)
            self.take_layout(0, answers[0].shape.layout)
        return pb.Reply(restored=restored)

    def _replace_workers(self, copies: list[Copy]) -> list[pb.Forked]:
        if not copies or not all(map(Copy.is_alive, copies)):
            raise SnapshotError("the snapshot has been released, or its process was killed")
        for index, copy in enumerate(copies):
            old = self.workers[index]
            old.child.kill()  # It runs no further, so there is no need to wait for its end.
            old.retire()
            self._count_steps(old)
            with _refusing_when_out_of_resources():
                self.workers[index] = self.resources.snapshots.revive(copy, self.link)
            self.resources.metrics.follow(self.workers[index])
        self._require_stream()
        answers = hear_forks(self.workers)
        for copy, forked in zip(copies, answers, strict=True):
            copy.pid = forked.pid
        return answers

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
            steps=self._retired_steps + sum(worker.words[STEPS] for worker in workers),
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
            worker.hang_up()

    def close(self) -> None:
        workers, self.workers[:] = self.workers[:], []
        self.resources.snapshots.release_all(self)
        self._retire(workers)
        self._held.close()
        if self._opened_at is not None:
            self.resources.metrics.count("sessions_closed", self._environment.name)
            seconds = monotonic() - self._opened_at
            log.info("session %d closed: %d steps in %.1f s", self.id, self._retired_steps, seconds)

    def _retire(self, workers: list[WorkerProcess]) -> None:
        end_workers(workers, lambda: 0 if self._aborted else self.timeout)
        for worker in workers:
            self._count_steps(worker)

    def _count_steps(self, retired: WorkerProcess) -> None:
        self.resources.metrics.retire(retired)
        self._retired_steps += retired.words[STEPS]
        retired.words[STEPS] = 0


@contextlib.contextmanager
def _refusing_when_out_of_resources() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = " (see ulimit -n)" if error.errno == errno.EMFILE else ""
        message = f"the server cannot start a worker: {error.strerror}{hint}"
        raise StatusError(grpc.StatusCode.RESOURCE_EXHAUSTED, message) from error


def _spaces(environment: pb.Environment) -> tuple[pb.Space, pb.Space]:
    return environment.observation_space, environment.action_space
