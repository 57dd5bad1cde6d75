"""Drives the one worker of a session that is no vector."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from time import monotonic
from typing import Any

from agentclient.errors import busy_error
from agentclient.stepping import snapshots
from agentclient.transport import commands
from agentclient.transport.session import Session
from envserver.link.turns import LOCK_RESET, LOCK_STEP, STEP
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.info_table import TableCodec, table_codec
from envserver.wire.frames.codecs import Transition, TransitionCodec, quickest_codec


class SingleDriver:
    """What every such session can do. Its steps and resets are side messages alone."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.worker = session.workers[0]
        self._side_reader = commands.SideReader(self.worker.encoding)
        self._calling = threading.Lock()

    def exchange_reset(self, seed: Any, options: Any) -> dict[str, Any]:
        command = commands.reset(self.worker.encoding, [], [seed], [options])
        with self._call():
            return self._side_reader.read(self.worker.run(command), 1)

    def exchange_step(self, action: Any) -> dict[str, Any]:
        with self._call():
            self.worker.post(STEP, self.worker.side({"action": action}))
            return self._side_reader.read(self.worker.finish(), 1)

    def attribute(self, verb: pb.Attribute.Verb, name: str, arguments: Any = None) -> Any:
        return self.ask(commands.attribute(self.worker.encoding, [], verb, name, arguments))[0]

    def render(self) -> Any:
        return self.ask(commands.render([]))[0]

    def ask(self, command: pb.Command, count: int | None = 1) -> list[Any]:
        with self._call():
            return commands.read_values(self.worker.encoding, self.worker.run(command), count)

    def run(self, command: pb.Command) -> bytes:
        with self._call():
            return self.worker.run(command)

    def snapshot(self, client_state: Any) -> snapshots.Snapshot:
        with self._call():
            return snapshots.Snapshot([self.session], client_state)

    def restore(self, snapshot: snapshots.Snapshot) -> Any:
        """Returns the client's state."""
        with self._call():
            return snapshots.restore(snapshot, [self.session])

    def clone(self) -> Session:
        session = self.session
        with self._call():
            key = session.take_snapshot(for_clone=True)
        try:
            request = pb.Open(clone_of=pb.Snapshot(key=key))
            return Session(session.address, request, session.options)
        except BaseException:
            session.release_snapshot(key)
            raise

    @contextlib.contextmanager
    def _call(self) -> Iterator[None]:
        if not self._calling.acquire(False):
            raise busy_error()
        try:
            if self.session.ended:
                raise self.session.closed_error()
            yield
        except BaseException as error:
            raise self.session.interrupted(error) from error.__cause__
        finally:
            self._calling.release()

    def close(self) -> None:
        if self._calling.locked():
            raise busy_error()
        self._drop_views()
        self.session.close([self.worker])

    def _drop_views(self) -> None:
        """Of the link's memory."""


class GymnasiumDriver(SingleDriver):
    """Its transitions travel in the frames."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._tables: TableCodec | None = None  # For the form that the last info had.
        self._lock_step = session.lock_step
        self._follow_layout()

    def _follow_layout(self) -> None:
        worker = self.worker
        slots = self._slots = worker.slots
        self._put_action = quickest_codec(worker.actions, slots.actions).put
        self._codec = TransitionCodec(worker.observations, slots)
        self._get_transition = self._codec.get

    def reset(self, seed: Any, options: Any) -> Transition:
        worker = self.worker
        with self._call():
            if seed is options is None and self.session.transport == "shm" and not worker.death:
                lock_step: Any = self._lock_step
                lock_step.post(LOCK_RESET)
                deadline = monotonic() + self.session.timeout
                return self._end_lock_turn(lock_step.collect(deadline), deadline)
            command = commands.reset(worker.encoding, [], [seed], [options])
            return self._transition(worker.run(command))

    def step(self, action: Any) -> Transition:
        # This is `_call`, written out: a generator would cost a tenth of a cheap step.
        if not self._calling.acquire(False):
            raise busy_error()
        try:
            if self.session.ended:
                raise self.session.closed_error()
            worker = self.worker
            if not self._put_action(action):
                worker.post(STEP, worker.side({"action": action}))
            elif (lock_step := self._lock_step) and not worker.death:
                lock_step.post(LOCK_STEP)
                deadline = monotonic() + self.session.timeout
                if (sides := lock_step.collect(deadline)) == ():
                    return self._get_transition({})
                return self._end_lock_turn(sides, deadline)
            else:
                worker.post(STEP, b"")
            return self._transition(worker.finish())
        except BaseException as error:
            raise self.session.interrupted(error) from error.__cause__
        finally:
            self._calling.release()

    def _end_lock_turn(self, sides: Sequence[bytes] | None, deadline: float) -> Transition:
        if sides is None:
            self.worker.join_lock_step(deadline)
            return self._transition(self.worker.finish())
        if not sides:
            return self._get_transition({})
        if self._tables and (info := self._tables.only_info(sides)):
            return self._get_transition(info)
        return self._transition(sides[0])

    def _transition(self, packed: bytes) -> Transition:
        if self.worker.slots is not self._slots:
            self._follow_layout()
        if not packed:
            return self._get_transition({})
        side = self._side_reader.read(packed, 1)
        if table := side.get("table"):
            self._tables, side["info"] = table_codec(table, [1]), table.infos()[0]
        return self._codec.get_with(side)

    def restore(self, snapshot: snapshots.Snapshot) -> Any:
        state = super().restore(snapshot)
        if self.worker.slots is not self._slots:
            self._follow_layout()
        return state

    def _drop_views(self) -> None:
        for name in ("_slots", "_put_action", "_codec", "_get_transition", "_lock_step"):
            self.__dict__.pop(name, None)
