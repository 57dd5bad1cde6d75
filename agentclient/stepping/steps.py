"""A vector's orders on their way: posted to the workers, answered, and kept until received."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection
from time import monotonic

from agentclient.errors import EnvError, RefusedError, RemoteError, ServerUnavailableError
from agentclient.stepping.joined_link import JoinedLink
from agentclient.stepping.orders import Order
from agentclient.stepping.recovery import Recovery
from agentclient.stepping.results import Arrival, Results
from agentclient.transport.links import SessionLink
from agentclient.transport.worker import Worker
from envserver.link.turns import ALL, ANY, COMMAND, STEP, Answer, for_one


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
        self.unanswered = 0  # How many environments the queues' orders are for.
        self.arrived: list[Arrival] = []  # Of steps.
        self._workers, self._link, self._results, self._recovery = workers, link, results, recovery
        self._gather = link.gather if isinstance(link, JoinedLink) else None
        self._queues: list[collections.deque[Order]] = [collections.deque() for _ in workers]
        self._answered: list[Arrival] = []  # Of the reset or the command that is running.

    def unreceived(self) -> list[int]:
        """The environments that have been sent an action."""
        shares = [order.shares[at] for at, queue in enumerate(self._queues) for order in queue]
        return [env for share in shares + [each[1] for each in self.arrived] for env in share]

    def idle_workers(self) -> list[Worker]:
        return [each for each, queue in zip(self._workers, self._queues, strict=True) if not queue]

    def post(self, order: Order, first_ready: bool) -> None:
        messages = order.messages[:]
        for worker, envs in order.shares.items():
            self.unanswered += len(envs)
            if queue := self._queues[worker]:
                messages[worker] = None
            queue.append(order)
        self._link.post(order.turn, messages, first_ready)

    def run(self, order: Order) -> list[Arrival]:
        """A reset or a command, once its workers are idle. Their steps stay to be received."""
        answered = self._answered = []
        self.finish(order.shares)
        self.post(order, False)
        self.finish(order.shares)
        return answered

    def finish(self, workers: Collection[int]) -> None:
        """Wait until these workers are idle, and then raise the first failure."""
        failures: list[RemoteError] = []
        if len(workers) == len(self._workers):
            while self.unanswered:
                self._collect(ALL, math.inf, failures)
        else:
            for worker in workers:
                while self._queues[worker]:
                    self._collect(worker, math.inf, failures)
        if failures:
            raise failures.pop(0)

    def wait(self, which: int, until: float) -> None:
        """Take in the answers that come by then from ANY worker, or from ALL."""
        self._collect(which, until, failures := [])
        while which == ALL and self.unanswered and not failures and monotonic() < until:
            self._collect(which, until, failures)
        if failures:
            raise failures.pop(0)

    def receive(self, min_envs: int) -> list[Arrival]:
        """Every step that has arrived, once they are of `min_envs` environments."""
        if min_envs > (pending := self._arrived_envs() + self.unanswered):
            raise RefusedError(
                f"recv would wait for ever for {min_envs} environments: {pending} have been sent "
                "an action and not yet received"
            )
        if self.unanswered and min_envs <= pending - self.unanswered:
            self.wait(ANY, 0)
        while self._arrived_envs() < min_envs:
            self.wait(ALL if min_envs == pending else ANY, math.inf)
        arrived, self.arrived = self.arrived, []
        return arrived

    def _arrived_envs(self) -> int:
        return sum(len(envs) for _, envs, _ in self.arrived)

    def receive_all(self) -> list[Arrival]:
        """If one worker fails, the results of all are lost."""
        try:
            self.finish(range(len(self._workers)))
        except RemoteError:
            self.needs_reset.update(range(self._workers[-1].envs.stop))
            raise
        finally:
            arrived, self.arrived = self.arrived, []
        return arrived

    def _collect(self, which: int, until: float, failures: list[RemoteError]) -> None:
        for worker, answer in enumerate(self._link.collect(which, until)):
            if answer is None:
                continue
            queue = self._queues[worker]
            order = queue[0]
            envs = order.shares[worker]
            try:
                message = answer if type(answer) is bytes else self._read(worker, order, answer)
            except RemoteError as failure:
                failures.append(failure)
                self._drop_orders(worker)
                continue
            if message is None:  # A recovered group answers a step without taking it.
                self._post_next(worker)
                continue
            if self._gather and order.turn != COMMAND:
                self._gather(worker, envs)
            (self.arrived if order.turn == STEP else self._answered).append(
                (envs[0], envs, message)
            )
            if self._recovery and self._recovery.failures and order.turn == STEP:
                self._recovery.note_step(envs)
            self.unanswered -= len(envs)
            queue.popleft()
            if queue:
                self._post_next(worker)

    def _read(self, worker: int, order: Order, answer: Answer) -> bytes | None:
        """None if the worker has been replaced. A failed command replaces only a lost server."""
        try:
            return self._workers[worker].read(answer)
        except (EnvError, ServerUnavailableError) as error:
            if not self._recovery or (isinstance(error, EnvError) and order.turn == COMMAND):
                raise
            self._results.read(self.arrived)  # For the last observations that have no slot.
            self._recovery.replace(self._workers[worker], error)
            return None

    def _post_next(self, worker: int) -> None:
        order = self._queues[worker][0]
        message = order.messages[worker] or b""
        self._link.post(order.turn, for_one(worker, len(self._workers), message), True)

    def _drop_orders(self, worker: int) -> None:
        queue = self._queues[worker]
        while queue:
            order = queue.pop()
            self.unanswered -= len(order.shares[worker])
            if order.turn != COMMAND:
                self.needs_reset.update(order.shares[worker])
