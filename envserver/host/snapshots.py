"""The host's side of snapshots: copies of a session's workers. See worker/snapshots/."""

from __future__ import annotations

import contextlib
import dataclasses
import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from envserver.host.children import Children
from envserver.host.forks import control_pair
from envserver.host.processes import WorkerProcess
from envserver.host.quotas import Quota
from envserver.host.refusals import RefusalError
from envserver.host.starter import inheritance
from envserver.host.waits import waits
from envserver.link.descriptors import receive_message
from envserver.link.ends import HostLink
from envserver.link.inheritance import send_job
from envserver.link.turns import FORK
from envserver.link.waiting import readable
from envserver.wire import envserver_pb2 as pb
from envserver.wire.failures import failure
from envserver.wire.plan import Plan

_FORK_SECONDS = 30.0


class SnapshotError(Exception):
    """The session goes on."""

    def __init__(self, why: str | pb.Failure) -> None:
        self.failure = failure(pb.Failure.REFUSED, why) if isinstance(why, str) else why


@dataclass
class Copy:
    """Of one worker. It lives for as long as its socket is open."""

    plan: Plan
    control: socket.socket
    keeper_pipe: int | None  # Set until it has been put under a keeper, if it needs one.
    pid: int = 0

    def is_alive(self) -> bool:
        return not readable([self.control.fileno()], 0)

    def hear_pid(self) -> int:
        if not waits.get().until_readable(self.control.fileno(), _FORK_SECONDS):
            raise ChildProcessError(0, "its snapshot does not answer")
        self.control.settimeout(_FORK_SECONDS)
        if (answer := receive_message(self.control)) is None:
            raise ChildProcessError(0, "its snapshot has died")
        return int(answer[0])


@dataclass(eq=False)
class Snapshot:
    owner: object  # Its session.
    user: object
    for_clone: bool
    held: contextlib.ExitStack  # Its share of the quota.
    results: bytes = b""  # A vector's result frame.
    copies: list[Copy] = dataclasses.field(default_factory=list)
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def release(self) -> None:
        with waits.get().holding(self.lock):
            while self.copies:
                self.copies.pop().control.close()
            self.held.close()


class Snapshots:
    """Those of all sessions, by key. Any thread may release one."""

    def __init__(self, quota: Quota, children: Children) -> None:
        self.quota = quota
        self._user: object = None
        self._may_see: Callable[[Any], bool] = lambda user: True
        self._children = children
        self._job = {"waiting_mark": children.waiting_mark}
        self._by_key: dict[bytes, Snapshot] = {}

    def of_user(self, user: object, may_see: Callable[[Any], bool], quota: Quota) -> Snapshots:
        """The same snapshots, of which this user can clone and release only those they may see."""
        share = Snapshots(quota, self._children)
        share._by_key, share._user, share._may_see = self._by_key, user, may_see
        return share

    def _visible(self, key: bytes) -> Snapshot | None:
        snapshot = self._by_key.get(key)
        return snapshot if snapshot and self._may_see(snapshot.user) else None

    def exists(self, key: bytes) -> bool:
        return self._visible(key) is not None

    def take(
        self,
        owner: object,
        workers: Sequence[WorkerProcess],
        for_clone: bool,
        results: bytes,
        require_headroom: Callable[[], None],
    ) -> bytes:
        if not self._children.adopts_orphans:
            raise SnapshotError("snapshots need workers that run on Linux")
        for worker in workers:
            if worker.is_gone():
                raise SnapshotError(f"the worker of environment {worker.plan.first_env} has died")
        snapshot, asked = (
            Snapshot(owner, self._user, for_clone, contextlib.ExitStack(), results),
            [],
        )
        try:
            try:
                snapshot.held.enter_context(self.quota.hold(len(workers)))
                for worker in workers:
                    require_headroom()
                    pipe = self._children.keeper_pipe(worker.child)
                    control = self._ask_to_fork(worker.control, for_clone=for_clone)
                    snapshot.copies.append(Copy(worker.plan, control, pipe))
                    worker.post(FORK, _FORK_SECONDS)
                    asked.append(worker)
            except (RefusalError, OSError) as error:
                raise SnapshotError(f"cannot take a snapshot: {error}") from None
            finally:
                answers = hear_forks(asked)
            for copy, forked in zip(snapshot.copies, answers, strict=True):
                copy.pid = forked.pid
        except BaseException:
            snapshot.release()
            raise
        self._by_key[key := secrets.token_bytes(16)] = snapshot
        return key

    def _ask_to_fork(self, control: socket.socket, **job: object) -> socket.socket:
        """Returns the socket of the copy that is to wait."""
        ours, theirs = control_pair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            send_job(control, self._job | job, {"control": theirs.fileno()})
            on_failure.pop_all()
        return ours

    def find(self, owner: object, key: bytes) -> Snapshot:
        snapshot = self._by_key.get(key)
        if snapshot is None or snapshot.owner is not owner:
            raise SnapshotError("the snapshot has been released, or is another session's")
        return snapshot

    def revive(self, copy: Copy, link: HostLink) -> WorkerProcess:
        """Make it a worker. Its answer names the process that goes on as the copy."""
        if copy.keeper_pipe is not None:
            send_job(copy.control, {}, {"exits": copy.keeper_pipe})
            copy.pid, copy.keeper_pipe = copy.hear_pid(), None
        pid, control = copy.pid, copy.control

        def spawn(mark: str) -> int:
            copy.control = self._ask_to_fork(control, mark=mark)
            return pid

        return WorkerProcess(copy.plan, link, self._children, control, spawn, _FORK_SECONDS)

    def take_for_clone(self, key: bytes) -> Copy:
        """The copy is then the caller's."""
        snapshot = self._visible(key)
        if snapshot is not None and snapshot.for_clone:
            with waits.get().holding(snapshot.lock):
                copies, snapshot.copies = snapshot.copies, []
            self.release(key)
            if copies:
                return copies[0]
        raise SnapshotError("there is no such snapshot to clone")

    def start_clone(self, copy: Copy, link: HostLink) -> WorkerProcess:
        def spawn(mark: str) -> int:
            with inheritance(copy.plan, link) as descriptors:
                send_job(copy.control, {"mark": mark}, descriptors)
            return copy.hear_pid()

        return WorkerProcess(copy.plan, link, self._children, copy.control, spawn)

    def release(self, key: bytes) -> None:
        if self._visible(key) and (snapshot := self._by_key.pop(key, None)):
            snapshot.release()

    def release_all(self, owner: object) -> None:
        for key, snapshot in self._by_key.copy().items():
            if snapshot.owner is owner:
                self.release(key)


def hear_forks(workers: Sequence[WorkerProcess]) -> list[pb.Forked]:
    """Hear all out, before raising the first failure."""
    answers = []
    for worker in workers:
        if isinstance(answer := worker.answer(), list) and answer:
            answers.append(pb.Forked.FromString(answer[0]))
        else:
            answers.append(pb.Forked(failure=worker.stop(_FORK_SECONDS, " in a fork")))
    for forked in answers:
        if forked.HasField("failure"):
            raise SnapshotError(forked.failure)
    return answers
