"""What a session gains by being served: tickets, watchers, and its lines in the log."""

from __future__ import annotations

import itertools
import logging
import socket
from time import monotonic

from envserver.host.session import Session
from envserver.server.resources import Resources
from envserver.server.watching.watchers import Watchers
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb

log = logging.getLogger("envserver")
_ids = itertools.count(1)


class ServedSession(Session):
    """Any thread may use `listing` and `watchers`."""

    def __init__(self, resources: Resources, peer: str) -> None:
        super().__init__(resources)
        self.id = next(_ids)
        self.watchers = Watchers(self.workers, resources.drawing_guards)
        self._resources = resources
        self._peer = peer
        self._opened_at: float | None = None
        self._is_evaluation = False

    def open(self, request: pb.Open) -> pb.Reply:
        reply, self._is_evaluation = super().open(request), request.is_evaluation
        if reply.HasField("opened"):
            self._opened_at, plan = monotonic(), self.workers[0].plan
            self.host.counters.count("sessions_opened", plan.offer.name)
            log.info(
                "session %d opened for %s: %s, environments %d, workers %d",
                *(self.id, self._peer, plan.offer.name, sum(plan.worker_sizes), len(self.workers)),
            )
            reply.opened.session_id = self.id
            self._issue_tickets(reply.opened)
        return reply

    def _issue_tickets(self, opened: pb.Opened) -> None:
        resources = self._resources
        if ticket := resources.ticket_listener.issue(self.link):
            opened.workers[0].ticket.CopyFrom(ticket)
            self._held.callback(resources.ticket_listener.revoke, ticket)
        if resources.step_listener:
            self._step_ticket = resources.step_listener.issue()
            opened.step_ticket.CopyFrom(self._step_ticket)
            self._held.callback(self._close_unclaimed_socket)

    def _close_unclaimed_socket(self) -> None:
        if unclaimed := self.claim_socket():
            unclaimed.close()

    def claim_socket(self) -> socket.socket | None:
        """The connection that has shown this session's StepTicket. It is given out once."""
        listener = self._resources.step_listener
        return listener.claim(self._step_ticket) if listener else None

    def listing(self) -> pb.LiveSession | None:
        """None unless it is open."""
        workers = list(self.workers)
        if self._opened_at is None or not workers:
            return None
        return pb.LiveSession(
            id=self.id,
            env=self.environment.name,
            num_envs=sum(worker.plan.num_envs for worker in workers),
            peer=self._peer,
            steps=self.steps,
            seconds=monotonic() - self._opened_at,
            is_evaluation=self._is_evaluation,
        )

    def _warn(self, what: str) -> None:
        if not self._aborted:
            log.warning("session %d: %s", self.id, one_line(what))

    def close(self) -> None:
        super().close()
        if self._opened_at is not None:
            self.host.counters.count("sessions_closed", self.environment.name)
            seconds = monotonic() - self._opened_at
            log.info("session %d closed: %d steps in %.1f s", self.id, self.steps, seconds)
