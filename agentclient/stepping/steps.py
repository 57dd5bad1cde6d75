"""A vector's orders on their way: posted to the workers, answered, and kept until received."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from time import monotonic
from typing import NoReturn

from agentclient.errors import (
    EnvError,
    EnvRaisedError,
    RefusedError,
    RemoteError,
    ServerUnavailableError,
)
from agentclient.stepping.joined_link import JoinedLink
from agentclient.stepping.orders import Order
from agentclient.stepping.recovery import Recovery
from agentclient.stepping.results import Arrival, Results
from agentclient.transport.links import SessionLink
from agentclient.transport.worker import Worker
from envserver.link.turns import ALL, ANY, COMMAND, REPLAY, SEQUENCE, STEP, Answer, for_one


class Steps:
    """A worker takes one order at a time. Any further ones for it wait in its queue."""

    def __init__(
        self,
        workers: list[Worker],
        link: SessionLink | JoinedLink,
        results: Results,
        recovery: Recovery | None,
    ) -> None:
        self.needs_reset = set(range(workers[-1].envs.stop))  # New, or a result was lost.
        self.posted: dict[int, Order] = {}  # The one that each busy worker is carrying out.
        self.arrived: list[Arrival] = []  # Of steps.
        self._workers, self._link, self._results, self._recovery = workers, link, results, recovery
        self._joined = link if isinstance(link, JoinedLink) else None
        self._queues: dict[int, list[Order]] = {}
        self.answered: list[Arrival] = []  # Of any other order, as long as it is the latest.
        self._before_failure: list[int] = []  # Those that carried it out before a neighbour raised.
        self._failures: list[RemoteError] = []

    def unreceived(self) -> list[int]:
        """The environments that have been sent an action."""
        shares = self._unanswered() + [envs for _, envs, _ in self.arrived]
        return [env for share in shares for env in share]

    def _unanswered(self) -> list[Sequence[int]]:
        queued = [order.shares[at] for at, queue in self._queues.items() for order in queue]
        return [order.shares[at] for at, order in self.posted.items()] + queued

    def post(self, order: Order, first_ready: bool) -> None:
        posted, messages = self.posted, order.messages
        for worker in order.shares:
            if worker in posted:
                self._queues.setdefault(worker, []).append(order)
                messages = [*messages[:worker], None, *messages[worker + 1 :]]
            else:
                posted[worker] = order
        self._link.post(order.turn, messages, first_ready)

    def start(self, order: Order) -> None:
        """Any order but a step, once its workers are idle. Their steps stay to be received."""
        if self.posted:
            self.finish(order.shares)
        self.answered, self._before_failure = [], []
        self.post(order, False)

    def have_obeyed(self) -> list[int]:
        """The environments that have carried out the last command."""
        return [env for _, envs, _ in self.answered for env in envs] + self._before_failure

    def finish(self, workers: Collection[int]) -> None:
        """Wait until these workers are idle, and then raise the first failure."""
        for worker in workers:
            while worker in self.posted:
                self._collect(ALL if len(workers) == len(self._workers) else worker, math.inf)
        if self._failures:
            self._raise_first_failure()

    def wait(self, which: int, until: float) -> None:
        """Take in the answers that come by then from ANY worker, or from ALL."""
        self._collect(which, until)
        while which == ALL and self.posted and not self._failures and monotonic() < until:
            self._collect(which, until)
        if self._failures:
            self._raise_first_failure()

    def receive(self, min_envs: int) -> list[Arrival]:
        """Every step that has arrived, once they are of `min_envs` environments."""
        at_hand = pending = self._arrived_envs() if self.arrived else 0
        for share in self._unanswered():
            pending += len(share)
        if min_envs > pending:
            raise RefusedError(
                f"recv would wait for ever for {min_envs} environments: {pending} have been sent "
                "an action and not yet received"
            )
        if min_envs == pending:
            self.wait(ALL, math.inf)
        elif min_envs <= at_hand:
            self.wait(ANY, 0)
        while self.posted and self._arrived_envs() < min_envs:
            self.wait(ANY, math.inf)
        arrived, self.arrived = self.arrived, []
        return arrived

    def _arrived_envs(self) -> int:
        return sum(len(envs) for _, envs, _ in self.arrived)

    def receive_all(self) -> list[Arrival]:
        """If one worker fails, the results of all are lost."""
        while self.posted:
            self._collect(ALL, math.inf)
        arrived, self.arrived = self.arrived, []
        if self._failures:
            self.needs_reset.update(range(self._workers[-1].envs.stop))
            self._raise_first_failure()
        return arrived

    def _raise_first_failure(self) -> NoReturn:
        del self._failures[1:]
        raise self._failures.pop()

    def _collect(self, which: int, until: float) -> None:
        for worker, answer in enumerate(self._link.collect(which, until)):
            if answer is None:
                continue
            order = self.posted.pop(worker)
            message = answer if type(answer) is bytes else self._read(worker, order, answer)
            if message is None:
                continue
            arrivals = self.arrived if order.turn == STEP else self.answered
            arrivals.append((worker, order.shares[worker], message))
            if self._joined:
                self._gather(self._joined, worker, order)
            if self._queues:
                self._post_next_to(worker)

    def _gather(self, link: JoinedLink, worker: int, order: Order) -> None:
        self._workers[worker].serial += order.turn != SEQUENCE
        if order.turn != COMMAND:
            link.gather(worker, order.shares[worker])
        if order.turn == STEP and self._recovery and self._recovery.failures:
            self._recovery.note_step(order.shares[worker], self._results.ended())

    def _post_next_to(self, worker: int) -> None:
        if queue := self._queues.get(worker):
            self._post_to(worker, queue.pop(0))
            if not queue:
                del self._queues[worker]

    def _read(self, worker: int, order: Order, answer: Answer) -> bytes | None:
        """None after a failure. That of a command restarts no worker, unless it is to replay."""
        try:
            try:
                return self._workers[worker].read(answer)
            except (EnvError, ServerUnavailableError) as error:
                if not (self._recovery and self._may_repeat(worker, order, error)):
                    raise
                self._results.read(self.arrived)  # For the last observations that have no slot.
                if order.salvage:
                    order.salvage(worker)
                self._recovery.replace(self._workers[worker], error)
            self._post_to(worker, order)  # A recovered group answers a step without taking it.
        except RemoteError as failure:
            self._failures.append(failure)
            if isinstance(failure, EnvRaisedError) and (culprit := failure.env_index):
                self._before_failure += [env for env in order.shares[worker] if env < culprit]
            for lost in [order, *self._queues.pop(worker, ())]:
                if lost.turn != COMMAND and not _has_moved_nothing(lost, failure):
                    self.needs_reset.update(lost.shares[worker])
        return None

    def _may_repeat(self, worker: int, order: Order, error: RemoteError) -> bool:
        assert self._recovery is not None
        if not isinstance(error, EnvError) or order.turn not in (COMMAND, REPLAY):
            return True
        return order.turn == COMMAND and self._recovery.repeats_command(
            self._workers[worker], error
        )

    def _post_to(self, worker: int, order: Order) -> None:
        self.posted[worker], message = order, order.messages[worker] or b""
        self._link.post(order.turn, for_one(worker, len(self._workers), message), True)


def _has_moved_nothing(order: Order, failure: RemoteError) -> bool:
    return order.turn == SEQUENCE and isinstance(failure, RefusedError) and not failure.step
