"""Where a sequence's actions come from, as each worker is told: the caller, or a policy."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from agentclient.errors import RefusedError
from agentclient.transport.worker import Worker, pack
from envserver.policy.network import Network
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.objects import OTHER_PYTHONS_OBJECTS
from envserver.wire.frames.layout import Slots, some_rows
from envserver.wire.frames.tapes import spans_of

Observations = Literal["all", "last"]


def is_last_only(observations: Observations) -> bool:
    if observations not in ("all", "last"):
        raise RefusedError(f"observations is 'all' or 'last', not {observations!r}")
    return observations == "last"


class GivenActions:
    def __init__(self, actions: Any) -> None:
        if isinstance(actions, Mapping | str) or not hasattr(actions, "__getitem__"):
            raise RefusedError(
                "step_many takes a list or an array in which each item is what step takes, not a "
                f"{type(actions).__name__}"
            )
        self.actions, self.steps = actions, len(actions) if getattr(actions, "ndim", 1) else 0
        self.adapt: Callable[[Any], Any] = lambda actions: actions  # One step's, for the driver.
        if not self.steps:
            raise RefusedError("step_many needs the actions of at least one step")

    def prepare(
        self, workers: list[Worker], slots: Slots, put: Callable[[Any], Sequence[bytes | None]]
    ) -> None:
        """`put` writes one step's actions into the frame, and returns the side messages."""
        spans = [spans_of(some_rows(slots, worker.envs).actions) for worker in workers]
        for worker, own in zip(workers, spans, strict=True):
            worker.require_room("a request", self.steps * sum(map(len, own)))
        self._sides, self._rows = [], []
        for step in range(self.steps):
            try:
                self._sides.append(put(self.adapt(self.actions[step])))
            except RefusedError as error:
                raise type(error)(f"in actions[{step}]: {error}") from None
            self._rows.append([*map(b"".join, spans)])

    def request(self, worker: int, first: int) -> pb.Sequence:
        return pb.Sequence(
            action_rows=[each[worker] for each in self._rows[first:]],
            action_sides=[each[worker] or b"" for each in self._sides[first:]],
        )


class Policy:
    """It takes the arguments of `rollout`."""

    def __init__(
        self,
        worker: Worker,
        offered: Sequence[str],
        policy: Any,
        steps: Any,
        seed: Any,
        deterministic: bool,
        weights: Any,
    ) -> None:
        if not isinstance(steps, int | np.integer) or not 0 < steps < 2**31:
            raise RefusedError(f"steps must be a whole number of at least 1, not {steps!r}")
        if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**64):
            raise RefusedError(f"a seed is a whole number from 0 to 2**64 - 1, not {seed!r}")
        if weights is not None and not isinstance(policy, str):
            raise RefusedError("weights go with the name of a policy that the server offers")
        if hasattr(policy, "_network_for"):
            policy = policy._network_for(worker.observations.space, worker.actions.space)
        self.steps, self.network = int(steps), policy if isinstance(policy, Network) else None
        self._request = _describe(policy, weights, worker, offered)
        if not deterministic:
            self._request.seed = secrets.randbits(64) if seed is None else int(seed)

    def request(self, worker: int, first: int) -> pb.Sequence:
        return self._request


Source = GivenActions | Policy


def _describe(policy: Any, weights: Any, worker: Worker, offered: Sequence[str]) -> pb.Sequence:
    if isinstance(policy, Network):
        return pb.Sequence(network=pack(worker.encoding, [*policy], "the policy"))
    if isinstance(policy, str):
        if policy not in offered:
            has = (
                f"It offers {', '.join(offered)}" if offered else "Start it with --policy NAME=SPEC"
            )
            raise RefusedError(f"the server offers no policy {policy!r}. {has}")
        return pb.Sequence(offered=policy, weights=pack(worker.encoding, weights, "the weights"))
    if not (callable(policy) and worker.encoding.has_objects):
        raise RefusedError(
            "a policy is what agentclient.load returns, or the name of one that the server offers "
            "with --policy. A server runs no client's code, so only a drop-in takes a callable"
        )
    # By value, or a function of the script would see its globals as the worker inherited them.
    return pb.Sequence(callable=pack(OTHER_PYTHONS_OBJECTS, policy, "the policy"))
