"""A vector's workers, driven together: what the Gymnasium and SB3 adapters both stand on."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

import numpy as np

from agentclient.errors import EnvError, RefusedError, RemoteError
from agentclient.recording import Recording
from agentclient.servers.fleet import Fleet
from agentclient.stepping import snapshots
from agentclient.stepping.calls import OneCallAtATime, call
from agentclient.stepping.info_batching import Part
from agentclient.stepping.joined_link import JoinedLink
from agentclient.stepping.orders import Order, Orders, pick
from agentclient.stepping.recovery import Recovery, Restarts
from agentclient.stepping.results import Results, envs_of
from agentclient.stepping.sequences import Sequences
from agentclient.stepping.sources import GivenActions, Source
from agentclient.stepping.steps import Steps
from agentclient.stepping.tapes import Tapes
from agentclient.stepping.transitions import Transitions
from agentclient.transport import commands
from envserver.link.turns import ALL, COMMAND, REPLAY, RESET, STEP
from envserver.wire import envserver_pb2 as pb

_VIEWS_OF_MEMORY = ("results", "_orders", "_steps", "_sequences", "_slots")


class Driver(OneCallAtATime):
    """A lock step is a `send` to all environments, and the receiving of all their results."""

    def __init__(self, fleet: Fleet, autoresets: bool, restarts: Restarts | None) -> None:
        """A drop-in vector's leaves it to the environments to refuse a step without a reset."""
        super().__init__(fleet)
        self.fleet, self.workers, self.num_envs = fleet, fleet.workers, fleet.num_envs
        self.environment = fleet.environment
        is_joined = len(fleet.sessions) > 1 or restarts is not None
        link = JoinedLink(fleet) if is_joined else fleet.workers[0].link
        is_native = fleet.environment.source.native_vector
        self.results = Results(self.workers, link.slots, is_native)
        if is_native and restarts and restarts.replays:
            fleet.close(fleet.workers)
            raise RefusedError("a native vector is not recorded, so it cannot be replayed")
        self.recovery = restarts and Recovery(fleet, self.results, restarts)
        self._orders = Orders(self.workers, link.slots.actions, is_native)
        self._steps = Steps(self.workers, link, self.results, self.recovery)
        self._sequences = Sequences(self.workers, link, self._steps, self.results, self.recovery)
        self._slots = link.slots
        self.all_envs = self._orders.all_envs
        self._all_ids = [*self.all_envs]
        self._encoding = self.workers[0].encoding
        self._autoresets = autoresets or self._encoding.has_objects
        if self._encoding.has_objects:
            self._steps.needs_reset.clear()

    def check_ids(self, env_ids: Any) -> Sequence[int]:
        ids = np.asarray(env_ids)
        envs: list[int] = ids.tolist()
        are_numbers = ids.ndim == 1 and (ids.dtype.kind in "iu" or not envs)
        if are_numbers and envs == self._all_ids:
            return self.all_envs
        if not are_numbers or len({*envs}) != len(envs):
            raise RefusedError("environment ids must be a list of distinct whole numbers")
        if envs and not 0 <= min(envs) <= max(envs) < self.num_envs:
            raise RefusedError(f"environment ids must be from 0 to {self.num_envs - 1}")
        return envs

    @call
    def step(self, actions: Any, copy: bool) -> Any:
        """Returns what Gymnasium's `step` does."""
        self._send(self.all_envs, actions, False)
        return self.results.transition(self._steps.receive_all(), copy)

    def _send(self, envs: Sequence[int], actions: Any, first_ready: bool) -> None:
        steps = self._steps
        if self.fleet.displaced:
            self.fleet.move_back()
        if steps.posted or steps.arrived or steps.needs_reset or not self._autoresets:
            self._check_may_step(envs)
        steps.post(self._orders.step(envs, actions), first_ready)

    send = call(_send)

    def _check_may_step(self, envs: Sequence[int]) -> None:
        """The workers check for themselves, but one's refusal would not stop the others."""
        steps = self._steps
        # An interrupt between two calls may have left a reset or a command that nobody waits for.
        steps.finish([worker for worker, order in steps.posted.items() if order.turn != STEP])
        ended = [] if self._autoresets else self.results.ended()
        for unfit, why in [
            (steps.unreceived(), "has an action already; recv its result first"),
            (steps.needs_reset, "needs a reset: it is new, or a failure lost its last result"),
            (ended, "has ended its episode and autoreset is off; reset it"),
        ]:
            if unfit and (found := {*unfit}.intersection(envs)):
                raise RefusedError(f"environment {min(found)} {why}")

    @call
    def run_sequence(self, source: Source, last_only: bool) -> Tapes:
        """Take many steps of all environments."""
        if self.fleet.displaced:
            self.fleet.move_back()
        self._check_may_step(self.all_envs)
        tapes = self._sequences.plan(source, last_only)
        if isinstance(source, GivenActions):
            step = functools.partial(self._orders.step, self.all_envs)
            source.prepare(self.workers, self._slots, lambda actions: step(actions).messages)
        self._sequences.run(tapes)
        return tapes

    @call
    def batch(self, tapes: Tapes) -> Transitions:
        """What Gymnasium's `step` would have returned for them."""
        has_space = self.environment.HasField("reward_space")
        return self._sequences.batch(tapes, has_space or self._encoding.has_objects)

    @call
    def receive(self, min_envs: int) -> Any:
        """What `step` returns and the ids, for all that are ready once there are `min_envs`."""
        arrived = self._steps.receive(min_envs)
        return *self.results.transition(arrived, True), envs_of(arrived)

    @call
    def receive_all(self, copy: bool) -> Any:
        """What `step` returns, after a `send` to all."""
        return self.results.transition(self._steps.receive_all(), copy)

    @call
    def receive_parts(self) -> list[Part]:
        """The same step, with its arrays left in `results` and its infos unbatched."""
        return self.results.read(self._steps.receive_all())

    @call
    def all_answer_within(self, seconds: float) -> bool:
        self._steps.wait(ALL, monotonic() + seconds)
        return not self._steps.posted

    def settle(self, seconds: float | None) -> bool:
        """Before `close`: whether all that is under way has ended by then, well or badly."""
        deadline = monotonic() + (math.inf if seconds is None else seconds)
        while not self.fleet.ended:
            with contextlib.suppress(EnvError):
                return self.all_answer_within(deadline - monotonic())
        return True

    @call
    def start_reset(
        self, envs: Sequence[int], seeds: Any, options: Any
    ) -> Callable[[], list[Part]]:
        """Reset `envs`, which ascend. Results of theirs that were never received are dropped.

        There is a list of seeds and one of options, or None for either. Call what it returns next.
        """

        def command(rows: list[int], positions: Sequence[int]) -> pb.Reset:
            chosen = seeds and pick(seeds, positions), options and pick(options, positions)
            return commands.reset(self._encoding, rows, *chosen)

        order = self._order(RESET, envs, command, seeds is options is None)
        return self._start_episodes(envs, order, seeds)

    @call
    def start_replay(self, recordings: Sequence[Recording]) -> Callable[[], list[Part]]:
        """As `start_reset`, with a recording for each environment."""

        def command(rows: list[int], positions: Sequence[int]) -> pb.Replay:
            return commands.replay(rows, pick(recordings, positions))

        if isinstance(recordings, Recording) or len(recordings) != self.num_envs:
            raise RefusedError(f"a vector replays a list of {self.num_envs} recordings")
        order = self._order(REPLAY, self.all_envs, command, False)
        return self._start_episodes(self.all_envs, order, None)

    def recording(self, env: int) -> Recording:
        (found,) = self._ask(self.check_ids([env]), lambda rows, _: commands.excerpt(rows), False)()
        return commands.read_recording(found)

    def _start_episodes(
        self, envs: Sequence[int], order: Order, seeds: Any
    ) -> Callable[[], list[Part]]:
        steps = self._steps
        if steps.posted or steps.arrived:
            steps.finish(order.shares)
            steps.arrived = self.results.without(steps.arrived, {*envs})
        if self.recovery and seeds:
            self.recovery.note_seeds(envs, seeds)
        steps.needs_reset.update(envs)
        steps.start(order)
        return functools.partial(self._finish_reset, envs, order)

    @call
    def _finish_reset(self, envs: Sequence[int], order: Order) -> list[Part]:
        self._steps.finish(order.shares)
        parts = self.results.read(self._steps.answered)
        self._steps.needs_reset.difference_update(envs)
        if self.recovery:
            self.recovery.note_reset(envs)
        return parts

    def _order(
        self, turn: int, envs: Sequence[int], command: Callable[..., Any], is_alike: bool
    ) -> Order:
        if self.fleet.displaced:
            self.fleet.move_back()
        if is_alike and envs is self.all_envs:
            return self._orders.alike(turn, command([], envs))
        return self._orders.each(turn, envs, command)

    @call
    def _ask(
        self, envs: Sequence[int], command: Callable[..., Any], is_alike: bool
    ) -> Callable[[], list[Any]]:
        """Returns what waits for one value from each of `envs`."""
        self._steps.start(order := self._order(COMMAND, envs, command, is_alike))
        return functools.partial(self._hear, envs, order)

    @call
    def _hear(self, envs: Sequence[int], order: Order) -> list[Any]:
        self._steps.finish(order.shares)
        found: list[Any] = []
        for _, share, packed in sorted(self._steps.answered):
            found += commands.read_values(self._encoding, packed, len(share))
        if envs is self.all_envs:
            return found
        by_env = dict(zip(sorted(envs), found, strict=True))
        return [by_env[env] for env in envs]

    def attribute(
        self, envs: Sequence[int], verb: pb.Attribute.Verb, name: str, arguments: Any = None
    ) -> list[Any]:
        return self.start_attribute(envs, verb, name, arguments)()

    def start_attribute(
        self, envs: Sequence[int], verb: pb.Attribute.Verb, name: str, arguments: Any
    ) -> Callable[[], list[Any]]:
        def command(rows: list[int], positions: Sequence[int]) -> pb.Command:
            return commands.attribute(self._encoding, rows, verb, name, arguments)

        if self.recovery and verb == pb.Attribute.CALL:
            self.recovery.note_call(name)
        # The pickle of something shared, such as a tensor, can be loaded only once.
        return self._ask(envs, command, arguments is None or not self._encoding.has_objects)

    def set_attribute(self, envs: Sequence[int], name: str, given: Sequence[Any]) -> None:
        def command(rows: list[int], positions: Sequence[int]) -> pb.Command:
            own = pick(given, positions)
            return commands.attribute(self._encoding, rows, pb.Attribute.SET, name, own)

        hear = self._ask(envs, command, False)
        try:
            hear()
        finally:  # Those that have taken the value keep it, even if another has failed to.
            if self.recovery and not self.fleet.ended:
                by_env = dict(zip(envs, given, strict=True))
                self.recovery.note_attribute(
                    name, {e: by_env[e] for e in self._steps.have_obeyed()}
                )

    def render(self, envs: Sequence[int] | None = None) -> list[Any]:
        def command(rows: list[int], positions: Sequence[int]) -> pb.Command:
            return pb.Command(render=pb.Render(rows=rows))

        return self._ask(envs or self.all_envs, command, True)()

    @call
    def snapshot(self, client_state: Any = None) -> snapshots.Snapshot:
        if self._steps.posted or self._steps.arrived:
            raise RefusedError("some results have not been received; recv them before a snapshot")
        memory = self.recovery and self.recovery.memory()
        state = (self.results.copies(), {*self._steps.needs_reset}, memory, client_state)
        return snapshots.Snapshot(self.fleet.sessions, state)

    @call
    def restore(self, snapshot: snapshots.Snapshot) -> Any:
        """Results that were never received are dropped. Returns the client's state."""
        snapshots.check_restorable(snapshot, self.fleet.sessions)
        if self._steps.posted or self._steps.arrived or len(self.fleet.sessions) > 1:
            with contextlib.suppress(RemoteError):
                self._steps.receive_all()
            # If one server fails, those before it have gone back already.
            self._steps.needs_reset.update(self.all_envs)
        results, needs_reset, memory, state = snapshots.restore(snapshot, self.fleet.sessions)
        self.results.put_back(results)
        self._steps.needs_reset = {*needs_reset}
        if self.recovery:
            self.recovery.put_back(memory)
        return state

    def close(self) -> None:
        self._require_no_call()
        busy = range(len(self.workers)) if self.fleet.ended else self._steps.posted
        try:
            self.fleet.close([each for at, each in enumerate(self.workers) if at not in busy])
        finally:
            for view_of_memory in _VIEWS_OF_MEMORY if self.fleet.ended else ():
                vars(self).pop(view_of_memory, None)
