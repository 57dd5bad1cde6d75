"""Drives the one worker of a session that is no vector."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from agentclient.errors import naming_the_step
from agentclient.stepping import snapshots
from agentclient.stepping.calls import OneCallAtATime, call
from agentclient.stepping.sources import GivenActions, Policy, Source
from agentclient.stepping.tapes import Tapes
from agentclient.stepping.transitions import ListedInfos, Transitions, stack
from agentclient.transport import commands
from agentclient.transport.served_session import ServedSession
from envserver.link.turns import REPLAY, RESET, SEQUENCE, STEP
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.codecs import Transition, TransitionCodec, value_codec
from envserver.wire.frames.tree import Tree


class SingleDriver(OneCallAtATime):
    """What every such session can do. Its steps and resets are side messages alone."""

    def __init__(self, session: ServedSession) -> None:
        super().__init__(session)
        self.session = session
        self.workers, self.environment = session.workers, session.environment
        self.worker = session.workers[0]
        self._side_reader = commands.SideReader(self.worker.encoding)

    @call
    def exchange_reset(self, seed: Any, options: Any) -> dict[str, Any]:
        return self._side_reader.read(self._reset(seed, options), 1)

    def _reset(self, seed: Any, options: Any) -> bytes:
        worker, message = self.worker, b""
        if not (seed is options is None):
            message = worker.message(commands.reset(worker.encoding, [], [seed], [options]))
        return worker.exchange(RESET, message)

    @call
    def exchange_step(self, action: Any) -> dict[str, Any]:
        answer = self.worker.exchange(STEP, self.worker.side({"action": action}))
        return self._side_reader.read(answer, 1)

    def attribute(self, verb: pb.Attribute.Verb, name: str, arguments: Any = None) -> Any:
        return self.ask(commands.attribute(self.worker.encoding, [], verb, name, arguments), 1)[0]

    def render(self) -> Any:
        return self.ask(pb.Command(render=pb.Render()), 1)[0]

    @call
    def ask(self, command: pb.Command, count: int | None) -> list[Any]:
        return commands.read_values(self.worker.encoding, self.worker.run(command), count)

    @call
    def run(self, command: pb.Command) -> bytes:
        return self.worker.run(command)

    @call
    def snapshot(self, client_state: Any) -> snapshots.Snapshot:
        return snapshots.Snapshot([self.session], client_state)

    @call
    def restore(self, snapshot: snapshots.Snapshot) -> Any:
        """Returns the client's state."""
        state = snapshots.restore(snapshot, [self.session])
        self._follow_layout()
        return state

    @call
    def _snapshot_for_clone(self) -> bytes:
        return self.session.take_snapshot(for_clone=True)

    def clone(self) -> ServedSession:
        session, key = self.session, self._snapshot_for_clone()
        try:
            request = pb.Open(clone_of=pb.Snapshot(key=key))
            return ServedSession(session.address, request, session.options)
        except BaseException:
            session.release_snapshot(key)
            raise

    def _follow_layout(self) -> None:
        """The spaces may have changed."""

    def close(self) -> None:
        self._require_no_call()
        self.session.close([self.worker])


class GymnasiumDriver(SingleDriver):
    """Its transitions travel in the frames."""

    _slots: object = None

    def __init__(self, session: ServedSession) -> None:
        super().__init__(session)
        self._link = self.worker.link
        self._follow_layout()

    def _follow_layout(self) -> None:
        if (slots := self._link.slots) is not self._slots:
            self._slots = slots
            self._put_action = value_codec(self.worker.actions, slots.actions).put
            self._codec = TransitionCodec(self.worker.observations, slots)

    @call
    def reset(self, seed: Any, options: Any) -> Transition:
        side = self._reset(seed, options)
        self._follow_layout()
        return self._transition(side)

    @call
    def replay(self, request: pb.Replay) -> Transition:
        side = self.worker.exchange(REPLAY, self.worker.message(request))
        self._follow_layout()
        return self._transition(side)

    @call
    def step(self, action: Any) -> Transition:
        self._link.post(STEP, [self._put(action)])
        (answer,) = self._link.collect(0, math.inf)
        return self._codec.get({}) if answer == b"" else self._transition(self.worker.read(answer))

    def _put(self, action: Any) -> bytes:
        """Returns the side message."""
        return b"" if self._put_action(action) else self.worker.side({"action": action})

    @call
    def run_sequence(self, source: Source, last_only: bool) -> Transitions:
        worker, slots = self.worker, self._link.slots
        tapes = Tapes(self.workers, slots, source, last_only, keeps_tape=False)
        if isinstance(source, GivenActions):
            source.prepare(self.workers, slots, lambda action: [self._put(action)])
        while tapes.unfinished():
            with naming_the_step():
                tapes.add(0, worker.exchange(SEQUENCE, tapes.message(0)))
            if any(self._transition(tapes.tapes[0].sides[-1])[2:4]):
                break
        steps = [self._transition(side) for ((_, _, side),) in tapes.replay()]
        observed, *scalars, infos = zip(*steps, strict=True)
        actions, _ = tapes.actions()
        if isinstance(source, Policy):
            actions = _of_only_row(worker.actions, actions)
        observations = observed[-1] if last_only else stack(worker.observations, observed)
        rewards, terminated, truncated = map(np.array, scalars)
        listed = ListedInfos([*infos], "single")
        return Transitions(observations, rewards, terminated, truncated, actions, listed)

    def _transition(self, packed: bytes) -> Transition:
        tables = self._side_reader.one_row
        if (info := tables and tables.only_info(packed) if packed else {}) is not None:
            return self._codec.get(info)
        side = self._side_reader.read(packed, 1)
        if table := side.get("table"):
            side["info"] = table.infos()[0]
        return self._codec.get_with(side)

    def close(self) -> None:
        self._require_no_call()
        for view_of_memory in ("_slots", "_put_action", "_codec"):
            vars(self).pop(view_of_memory, None)
        super().close()


def _of_only_row(tree: Tree, batches: Any) -> Any:
    if type(batches) is np.ndarray:
        return batches[:, 0]
    return [tree.join(column[0] for column in tree.split(batch)) for batch in batches]
