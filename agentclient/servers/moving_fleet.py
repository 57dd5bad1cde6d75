"""A vector's sessions: one on each server, and more while a lost server's workers run elsewhere.

The workers, and the environments of each, stay the same for the vector's life. Only their sessions
change. A worker that has moved fails with MovedError, so that it recovers as after any restart.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import logging
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from agentclient.errors import MovedError, RefusedError, RemoteError, ServerUnavailableError
from agentclient.servers.addresses import ServerList
from agentclient.servers.fleet import Fleet
from agentclient.servers.placement import (
    Capacity,
    choose,
    choose_alike,
    deal,
    recipe,
    require_alike,
)
from agentclient.servers.threads import in_thread
from agentclient.transport.served_session import ServedSession
from agentclient.transport.session import Session
from agentclient.transport.worker import Worker
from envserver.wire import envserver_pb2 as pb
from envserver.wire.worker_sizes import divide_evenly, has_a_process_each

_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 60.0

log = logging.getLogger("agentclient")


@dataclass(eq=False)
class _Share:
    """The workers that belong on one server."""

    address: str
    workers: list[Worker]
    patience: float = _RETRY_SECONDS  # It grows, so that a server that flaps does less harm.


class MovingFleet(Fleet):
    displaced: list[_Share]

    def __init__(self, server_list: ServerList, request: pb.Open, tolerant: bool) -> None:
        """If `tolerant`, a server that does not answer counts as lost from the start."""
        self.displaced = []
        self._server_list = server_list
        self._request = request
        self.sessions = []
        self._reopening: Future[tuple[_Share, Session] | None] | None = None
        self._next_look = 0.0
        self._give_up_at = math.inf  # On finding a place for lost workers.
        try:
            self._open(tolerant)
        except BaseException:
            for session in self.sessions:
                session.abandon()
            raise
        model = self.environment  # As it was offered, without this vector's arguments.
        super().__init__(self.sessions)
        self.environment = model

    def _open(self, tolerant: bool, tries: int = 3) -> None:
        answers, vector = self._server_list.gather(), self._request.vector
        servers = {at: answer for at, answer in answers.items() if isinstance(answer, pb.Server)}
        for answer in answers.values():
            if isinstance(answer, RemoteError):
                if not tolerant:
                    raise answer
                log.warning("going on without one server for now: %s", answer)
        chosen = choose_alike(servers, self._request.env)
        self._model_address, self.environment = next(iter(chosen.items()))
        if self.environment.source.native_vector and len(answers) > 1:
            raise RefusedError("a native vector is one object, and cannot span several servers")
        if odd := [at for at in chosen if recipe(chosen[at]) != recipe(self.environment)]:
            log.warning(
                "the environments at %s and %s differ in name or options",
                self._model_address,
                odd[0],
            )

        known = {
            at: Capacity.of(servers[at], each=int(has_a_process_each(chosen[at], vector.workers)))
            for at in servers
        }
        typical = sorted(known.values())[len(known) // 2]  # What an absent server is taken to be.
        counts = deal(vector.num_envs, 1, {at: known.get(at, typical) for at in answers})
        wishes, first = {}, 0
        for address, count in counts.items():
            wishes[address] = pb.Vector(first_env=first, num_envs=count, workers=vector.workers)
            first += count
        try:
            self.sessions += self._open_all(
                {at: wishes[at] for at in wishes if at in servers}, servers
            )
        except ServerUnavailableError:  # It has gone since it answered.
            if not tolerant or tries == 1:
                raise
            self._open(tolerant, tries - 1)
            return
        held = {session.address: [session] for session in self.sessions}
        isolated = any(has_a_process_each(each, vector.workers) for each in chosen.values())
        for address in [each for each in wishes if each not in servers]:
            first, count = wishes[address].first_env, counts[address]
            sizes = divide_evenly(count, count if isolated else vector.workers or typical.cpus)
            held[address] = self._place(first, sizes, list(servers))
            self.sessions += held[address]
        self._shares = [_Share(at, [w for each in held[at] for w in each.workers]) for at in wishes]
        self.displaced += [share for share in self._shares if share.address not in servers]
        model, *others = self.sessions  # Arguments and indices may have changed their spaces.
        for session in others:
            require_alike(model.address, model.environment, session.address, session.environment)

    def _open_all(
        self, wishes: Mapping[str, pb.Vector], servers: Mapping[str, pb.Server]
    ) -> list[Session]:
        """A session on each of these servers, all started at once, or none."""
        openings = [
            in_thread(functools.partial(self._open_one, address, servers[address], wish))
            for address, wish in wishes.items()
        ]
        errors = [error for opening in openings if (error := opening.exception())]
        sessions = [opening.result() for opening in openings if not opening.exception()]
        if errors:
            for session in sessions:
                session.abandon()
            raise errors[0]
        return sessions

    def _open_one(self, address: str, server: pb.Server, wish: pb.Vector) -> Session:
        request, kwargs = copy.copy(self._request), self._request.env_kwargs[:]
        request.env = self._environment_at(address, server).name
        wish.autoreset = request.vector.autoreset
        wish.vector_rewards = request.vector.vector_rewards
        request.vector.CopyFrom(wish)
        if len(kwargs) > 1:
            del request.env_kwargs[:]
            request.env_kwargs.extend(kwargs[wish.first_env :][: wish.num_envs])
        return ServedSession(address, request, self._server_list.options)

    def _environment_at(self, address: str, server: pb.Server) -> pb.Environment:
        theirs = choose(address, server, self.environment.name, not self._request.env)
        require_alike(self._model_address, self.environment, address, theirs)
        return theirs

    def _fit(self, addresses: Sequence[str]) -> dict[str, pb.Server]:
        """Those that answer, and offer our environment."""
        servers = {}
        for address, answer in self._server_list.survey(addresses, enough=1).items():
            if isinstance(answer, pb.Server):
                with contextlib.suppress(RefusedError):
                    self._environment_at(address, answer)
                    servers[address] = answer
        return servers

    def _listed(self) -> list[str]:
        """The servers that are known now. A file that has gone bad is no reason to fail."""
        known = [session.address for session in list(self.sessions)]
        with contextlib.suppress(RefusedError):
            known[:0] = self._server_list.read()
        return list(dict.fromkeys(known))

    def _place(self, first: int, sizes: list[int], addresses: Sequence[str]) -> list[Session]:
        """Sessions for workers of these sizes, spread over whichever of the servers answer."""
        servers = self._fit(addresses)
        if not servers:
            raise RefusedError("no other server answers")
        capacities = {}
        for address, server in servers.items():
            held = sum(
                len(w.envs) for s in self.sessions if s.address == address for w in s.workers
            )
            is_isolated = self._environment_at(address, server).source.isolate
            capacities[address] = Capacity.of(server, held, 1 if is_isolated else max(sizes))
        wishes = {}
        for address, count in deal(len(sizes), max(sizes), capacities).items():
            some, sizes = sizes[:count], sizes[count:]
            wishes[address] = pb.Vector(first_env=first, num_envs=sum(some), worker_sizes=some)
            first += sum(some)
        return self._open_all(wishes, servers)

    def evacuate(self, worker: Worker, error: RemoteError) -> None:
        """Move the workers of a session that is lost. Raises if nobody takes them in time."""
        workers = list((lost := self.session_of(worker)).workers)
        log.warning(
            "%s; moving environments %d to %d", error, workers[0].envs[0], workers[-1].envs[-1]
        )
        patience = self._server_list.options.timeout or math.inf
        self._give_up_at = min(self._give_up_at, time.monotonic() + patience)
        addresses = [address for address in self._listed() if address != lost.address]
        while True:
            try:
                sessions = self._place(
                    workers[0].envs[0], [len(w.envs) for w in workers], addresses
                )
                break
            except RemoteError as why_not:
                if time.monotonic() > self._give_up_at:
                    raise type(error)(
                        f"{error}; its environments have no place: {why_not}"
                    ) from None
            time.sleep(_RETRY_SECONDS)
            addresses = self._listed()
        self._give_up_at = math.inf
        self._move(workers, sessions, str(error))
        share = next(share for share in self._shares if worker in share.workers)
        if share not in self.displaced:
            self.displaced.append(share)
            self._next_look = time.monotonic() + share.patience
            share.patience = min(2 * share.patience, _LONGEST_RETRY_SECONDS)

    def _move(self, workers: list[Worker], sessions: list[Session], cause: str) -> None:
        for old in {self.session_of(worker) for worker in workers}:
            old.abandon()
            self.sessions.remove(old)
        moving = iter(workers)
        for session in sessions:
            for index, stand_in in enumerate(session.workers):
                worker = session.workers[index] = next(moving)
                worker.take_place_of(stand_in)
                worker.death = MovedError(cause)
        self.sessions += sessions
        self.moves += 1

    def move_back(self) -> None:
        """Call often while there are `displaced` shares. It never waits: a thread does."""
        if self._reopening is None:
            if time.monotonic() >= self._next_look:
                self._start_reopening()
        elif self._reopening.done():
            found, self._reopening = self._reopening.result(), None
            self._next_look = time.monotonic() + (0 if found else _RETRY_SECONDS)
            if found:
                share, session = found
                log.warning("using the server at %s again", session.address)
                self._move(share.workers, [session], f"moved to the server at {session.address}")
                share.address = session.address
                self.displaced.remove(share)

    def _start_reopening(self) -> None:
        """Its own server will do for a share, and so will one that has come in its place."""
        owners = {share.address for share in self._shares}
        for share in list(self.displaced):
            hosts = {self.session_of(worker).address for worker in share.workers}
            if len(hosts) == 1 and not hosts & owners - {share.address}:  # It has one to itself.
                owners.add(address := hosts.pop())
                share.address = address
                self.displaced.remove(share)
        if self.displaced:
            self.displaced.append(self.displaced.pop(0))  # They take turns at being first.
            taken = owners | {session.address for session in self.sessions}
            self._reopening = in_thread(functools.partial(self._reopen, [*self.displaced], taken))

    def _reopen(self, shares: list[_Share], taken: set[str]) -> tuple[_Share, Session] | None:
        newcomers = [address for address in self._listed() if address not in taken]
        servers = self._fit([*(share.address for share in shares), *newcomers])
        for share in shares:
            sizes = [len(worker.envs) for worker in share.workers]
            first = share.workers[0].envs[0]
            for address in filter(servers.__contains__, [share.address, *newcomers]):
                wish = pb.Vector(first_env=first, num_envs=sum(sizes), worker_sizes=sizes)
                with contextlib.suppress(RemoteError):
                    return share, self._open_one(address, servers[address], wish)
        return None

    def close(self, idle: list[Worker]) -> None:
        if self._reopening and not self.ended:
            self._reopening.add_done_callback(_abandon)
        super().close(idle)


def _abandon(reopening: Future[tuple[_Share, Session] | None]) -> None:
    if found := reopening.result():
        found[1].abandon()
