"""A session's workers: starting them, replacing one or all, and ending them."""

from __future__ import annotations

import contextlib
import dataclasses
import math

from envserver.host.forks import closed_in_forks
from envserver.host.host import Host
from envserver.host.planning import (
    check_basics,
    is_left_to_the_host,
    plan_session,
    plan_workers,
    worker_sizes,
)
from envserver.host.processes import WorkerProcess, build, end_workers
from envserver.host.refusals import Reason, RefusalError, invalid, refusing_when_out_of_resources
from envserver.host.snapshots import Copy, SnapshotError, hear_forks
from envserver.host.waits import waits
from envserver.link.block import STEPS
from envserver.link.ends import HostLink
from envserver.link.journal import Journal
from envserver.link.saved_tape import SavedTape
from envserver.recordings.excerpts import add_recording
from envserver.wire import envserver_pb2 as pb
from envserver.wire.failures import NOT_SHAREABLE, failure
from envserver.wire.plan import Kind, Plan
from envserver.wire.worker_sizes import SHARING_REMEDIES


class Session:
    """Used by one thread, except for `abort` and `steps`. It raises only RefusalError."""

    link: HostLink
    environment: pb.Environment
    layout: pb.Layout  # Of the session's frames.

    def __init__(self, host: Host) -> None:
        self.host = host
        self.workers: list[WorkerProcess] = []
        self.described: list[pb.Worker] = []  # What the client has been told about each worker.
        self.timeout = math.inf
        self._held = contextlib.ExitStack()
        self._aborted = False
        self._retired_steps = 0

    @property
    def steps(self) -> int:
        return self._retired_steps + sum(worker.words[STEPS] for worker in self.workers[:])

    def open(self, request: pb.Open) -> pb.Reply:
        check_basics(request)
        self.timeout = math.inf if self.host.debug else request.timeout_seconds or math.inf
        try:
            if request.HasField("clone_of"):
                self._start_clone(request.clone_of)
            else:
                self._start_workers(request)
        except SnapshotError as error:
            return pb.Reply(failure=error.failure)
        built = self._build(self.workers)
        if isinstance(built, pb.Failure) and built.message == NOT_SHAREABLE:
            self._let_go()  # Its arguments or its index have made one unlike the offer's trial.
            self._start_workers(request, may_share=False)
            built = self._build(self.workers)
        if isinstance(built, pb.Failure):
            return pb.Reply(failure=built)
        self.described = built
        opened = pb.Opened(
            environment=self.environment,
            workers=self.described,
            max_message_bytes=self.host.max_message,
            layout=self.layout,
        )
        return pb.Reply(opened=opened)

    def answer(self, request: pb.Request) -> pb.Reply:
        """Any request of an open session that is not for its workers."""
        try:
            match request.WhichOneof("kind"):
                case "stop_worker":
                    return pb.Reply(failure=self.stop_worker(self._known(request.stop_worker)))
                case "restart_worker":
                    return self._restart_worker(self._known(request.restart_worker))
                case "take_snapshot":
                    return self._take_snapshot(request.take_snapshot.for_clone)
                case "restore":
                    return self._restore(request.restore.key)
                case "open":
                    raise invalid("the session is open already")
        except SnapshotError as error:
            return pb.Reply(failure=error.failure)
        raise invalid("this server knows no such request")

    def _known(self, index: int) -> int:
        if index >= len(self.workers):
            raise invalid(f"the session has no worker {index}")
        return index

    def _require_idle(self) -> None:
        for index, worker in enumerate(self.workers):
            if worker.is_busy():
                raise invalid(f"worker {index} has not answered its last command")

    def _start_workers(self, request: pb.Open, may_share: bool = True) -> None:
        host, count = self.host, request.vector.num_envs or 1
        plan = plan_session(host, request)
        self._held.enter_context(host.envs.hold(count))
        sizes = worker_sizes(host, plan.offer, request.vector) if may_share else [1] * count
        try:
            self._make_link(len(sizes))
        except RefusalError as refusal:
            if len(sizes) == count > 1 and is_left_to_the_host(plan.offer, request.vector):
                raise RefusalError(refusal.reason, f"{refusal}. {SHARING_REMEDIES}") from None
            raise
        for each in plan_workers(host, plan, sizes, request):
            self.workers.append(self._start(each))

    def _start_clone(self, snapshot: pb.Snapshot) -> None:
        host = self.host
        copy = host.snapshots.take_for_clone(snapshot.key)
        self._held.callback(copy.control.close)
        self._held.enter_context(host.envs.hold(1))
        self._make_link(1)
        with refusing_when_out_of_resources():
            self.workers.append(host.snapshots.start_clone(copy, self.link))
        host.counters.follow(self.workers[0])

    def _make_link(self, workers: int) -> None:
        self._held.enter_context(self.host.workers.hold(workers))
        with refusing_when_out_of_resources():
            self.link = closed_in_forks(HostLink(workers, self.host.max_message))
        self.link.turns = waits.get().adapt(self.link.turns)
        self.link.turns.call_while_waiting(self.host.while_waiting)
        self._held.callback(self.link.close)

    def take_layout(self, layout: pb.Layout) -> None:
        """A single environment's. It makes new messages, as protobuf frees no part of one."""
        self.described = [pb.Worker(num_envs=1, pid=self.described[0].pid, layout=layout)]
        self.layout = self.described[0].layout

    def _start(self, plan: Plan) -> WorkerProcess:
        def start() -> WorkerProcess:
            if not plan.is_restart:  # That takes the place of another.
                self.host.require_headroom()
            return self.host.starter.start(plan, self.link, self._require_client)

        with refusing_when_out_of_resources():
            worker = waits.get().run(start)
        self.host.counters.follow(worker)
        return worker

    def _require_client(self) -> None:
        if self._aborted:
            raise RefusalError(Reason.CANCELLED, "the client has gone")

    def _build(self, workers: list[WorkerProcess]) -> list[pb.Worker] | pb.Failure:
        self._require_client()  # It may have gone before `abort` could see these workers.
        built = build(workers, self.timeout)
        if isinstance(built, pb.Failure):
            return self._report(built)
        if not self.described:
            self.environment, self.layout = built[0].opened.environment, built[0].opened.layout
        for worker, each in zip(workers, built, strict=True):
            if not self._suits(worker.plan, each.opened):
                first = range(worker.plan.first_env, worker.plan.first_env + 1)
                what = "has other spaces than the first; a vector's must all be the same"
                return self._report(failure(pb.Failure.RAISED, what, first))
            each.opened.workers[0].pid = worker.child.pid
            worker.plan = dataclasses.replace(worker.plan, sources=dict(each.sources))
        return [each.opened.workers[0] for each in built]

    def _suits(self, plan: Plan, opened: pb.Opened) -> bool:
        """A drop-in vector leaves the bounds to its client, as its original would judge them."""
        if plan.original:
            return opened.layout == self.layout
        return _spaces(opened.environment) == _spaces(self.environment)

    def stop_worker(self, index: int) -> pb.Failure:
        self._require_client()
        why = pb.Failure()
        SavedTape(self.link, index).add_to(why)  # First, as asking for its stack can end a hang.
        why.MergeFrom(self.workers[index].stop(self.timeout))
        add_recording(why, self.workers[index].plan, Journal(self.link, index).read())
        return self._report(why)

    def _restart_worker(self, index: int) -> pb.Reply:
        old = self.workers[index]
        self._retire([old])
        self.workers[index] = self._start(dataclasses.replace(old.plan, is_restart=True))
        self.host.counters.count("restarts", old.plan.offer.name)
        self._warn(f"restarting worker {index}")
        built = self._build([self.workers[index]])
        if isinstance(built, pb.Failure):
            self.workers[index].kill()
            return pb.Reply(failure=built)
        self.described[index] = built[0]
        return pb.Reply(restarted=built[0])

    def _take_snapshot(self, for_clone: bool) -> pb.Reply:
        self._require_idle()
        is_single = self.workers[0].plan.kind is Kind.SINGLE
        if for_clone and not is_single:
            raise SnapshotError("only a single environment can be cloned")
        results = b"" if is_single else bytes(self.link.frames(self.layout)[1])
        key = self.host.snapshots.take(
            self, self.workers, for_clone, results, self.host.require_headroom
        )
        return pb.Reply(snapshot=pb.Snapshot(key=key))

    def _restore(self, key: bytes) -> pb.Reply:
        self._require_idle()
        snapshot = self.host.snapshots.find(self, key)
        with waits.get().holding(snapshot.lock):
            answers = self._replace_workers(snapshot.copies)
        restored = pb.Restored(pids=[worker.child.pid for worker in self.workers])
        if answers[0].HasField("shape"):
            restored.reshaped.CopyFrom(answers[0].shape)
            self.take_layout(answers[0].shape.layout)
        else:  # A relay sends all of a worker's rows, even those that a step has left alone.
            self.link.frames(self.layout)[1][:] = snapshot.results
        return pb.Reply(restored=restored)

    def _replace_workers(self, copies: list[Copy]) -> list[pb.Forked]:
        if not copies or not all(map(Copy.is_alive, copies)):
            raise SnapshotError("the snapshot has been released, or its process was killed")
        for index, copy in enumerate(copies):
            old = self.workers[index]
            old.child.kill()  # It runs no further, so there is no need to wait for its end.
            old.retire()
            self._count_steps(old)
            with refusing_when_out_of_resources():
                self.workers[index] = self.host.snapshots.revive(copy, self.link)
            self.host.counters.follow(self.workers[index])
        self._require_client()
        answers = hear_forks(self.workers)
        for copy, forked in zip(copies, answers, strict=True):
            copy.pid = forked.pid
        return answers

    def _report(self, what: pb.Failure) -> pb.Failure:
        self._warn(what.message)
        return what

    def _warn(self, what: str) -> None:
        """For a server's log. The client hears of it anyway."""

    def abort(self) -> None:
        """Wake the session's thread, whatever it waits for: the client has gone."""
        self._aborted = True
        for worker in list(self.workers):
            worker.hang_up()

    def close(self) -> None:
        self._let_go()

    def _let_go(self) -> None:
        workers, self.workers[:] = self.workers[:], []
        self.host.snapshots.release_all(self)
        self._retire(workers)
        self._held.close()

    def _retire(self, workers: list[WorkerProcess]) -> None:
        end_workers(workers, lambda: 0 if self._aborted else self.timeout)
        for worker in workers:
            self._count_steps(worker)

    def _count_steps(self, retired: WorkerProcess) -> None:
        self.host.counters.retire(retired)
        self._retired_steps += retired.words[STEPS]
        retired.words[STEPS] = 0


def _spaces(environment: pb.Environment) -> tuple[pb.Space, pb.Space]:
    return environment.observation_space, environment.action_space
