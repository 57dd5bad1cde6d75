"""A vector's sequences: seeing them through failures, and batching their tapes."""

from __future__ import annotations

import bisect
from typing import Any

import numpy as np

from agentclient.errors import RemoteError, naming_the_step
from agentclient.stepping.info_batching import Part, batch_infos
from agentclient.stepping.joined_link import JoinedLink
from agentclient.stepping.orders import Order
from agentclient.stepping.recovery import Recovery
from agentclient.stepping.results import Results
from agentclient.stepping.sources import Source
from agentclient.stepping.steps import Steps
from agentclient.stepping.tapes import Tapes
from agentclient.stepping.transitions import Form, Transitions
from agentclient.transport.commands import SideReader
from agentclient.transport.links import SessionLink
from agentclient.transport.worker import Worker
from envserver.link.turns import SEQUENCE
from envserver.wire.frames.tapes import Tape


class Sequences:
    def __init__(
        self,
        workers: list[Worker],
        link: SessionLink | JoinedLink,
        steps: Steps,
        results: Results,
        recovery: Recovery | None,
    ) -> None:
        self._workers, self._link, self._steps = workers, link, steps
        self._results, self._recovery = results, recovery

    def plan(self, source: Source, last_only: bool) -> Tapes:
        return Tapes(self._workers, self._link.slots, source, last_only, bool(self._recovery))

    def run(self, tapes: Tapes) -> None:
        """If one worker fails, the results of all are lost."""
        steps = self._steps
        while unfinished := tapes.unfinished():
            steps.start(order := self._order(tapes, unfinished))
            try:
                with naming_the_step():
                    steps.finish(order.shares)
            except RemoteError:
                if steps.needs_reset or steps.answered or any(tape.rows for tape in tapes.tapes):
                    steps.needs_reset.update(range(self._workers[-1].envs.stop))
                raise
            for worker, _, packed in steps.answered:
                self._take(tapes, worker, packed)
            steps.answered = []

    def _order(self, tapes: Tapes, workers: list[int]) -> Order:
        messages: list[bytes | None] = [None] * len(self._workers)
        for worker in workers:
            messages[worker] = tapes.message(worker)

        def salvage(worker: int) -> None:
            """The restart begins from the last step that was finished."""
            failed = self._workers[worker]
            packed, failed.salvaged = failed.salvaged, b""
            if packed and isinstance(self._link, JoinedLink):
                self._take(tapes, worker, packed)
                self._link.gather(worker, failed.envs)  # For observations that are on no tape.
                tapes.put_last(worker)
                messages[worker] = tapes.message(worker)

        return Order(SEQUENCE, {at: self._workers[at].envs for at in workers}, messages, salvage)

    def _take(self, tapes: Tapes, worker: int, packed: bytes) -> None:
        if not (piece := tapes.add(worker, packed)).rows:
            return
        self._workers[worker].serial += len(piece.rows)
        if not self._workers[0].observations.fixed:
            self._results.read([tapes.arrival(worker, -1)])
        if self._recovery and self._recovery.failures:
            envs, ended = self._workers[worker].envs, tapes.ended_in(worker, piece)
            for flags in (ended[0], ended[1:].any(0)):
                self._recovery.note_step(envs, (envs.start + np.flatnonzero(flags)).tolist())

    def batch(self, tapes: Tapes, may_have_vector_rewards: bool) -> Transitions:
        """As Gymnasium's `step` would, but with a few calls of NumPy for all the steps."""
        results, tree = self._results, self._workers[0].observations
        *columns, rewards, terminated, truncated = tapes.arrays()
        parts: list[list[Part]] = []
        if not tree.fixed or may_have_vector_rewards:
            parts = [results.read(tapes.arrivals(step)) for step in range(len(rewards))]
            rewards = np.array([*map(results.rewards_as_given, parts, rewards)])
        else:
            rewards = results.rewards_as_given([], rewards)
        fixed = iter(columns)
        observations = (
            results.observations(copy=True)
            if tapes.last_only
            else tree.join(
                _variable(parts, index) if leaf.dtype is None else next(fixed)
                for index, leaf in enumerate(tree.leaves)
            )
        )
        actions, choices = tapes.actions()
        infos = _TapeInfos([each.envs for each in self._workers], tapes.tapes, results.side_reader)
        return Transitions(observations, rewards, terminated, truncated, actions, infos, choices)


def _variable(parts: list[list[Part]], leaf: int) -> tuple[Any, ...]:
    return tuple(
        tuple(value for part in step for value in part.side["leaves"][leaf]) for step in parts
    )


class _TapeInfos:
    """It holds no view of the frames, and so may outlive its vector."""

    form: Form = "batched"

    def __init__(self, envs: list[range], tapes: list[Tape], reader: SideReader) -> None:
        self._envs, self._reader = envs, reader
        self._sides = [tape.sides for tape in tapes]

    def _part(self, worker: int, step: int) -> Part:
        envs, packed = self._envs[worker], self._sides[worker][step]
        return Part(envs, self._reader.read(packed, len(envs)) if packed else {})

    def batched(self) -> list[Any]:
        workers, count = range(len(self._envs)), self._envs[-1].stop
        return [
            batch_infos([self._part(worker, step) for worker in workers], count)
            for step in range(len(self._sides[0]))
        ]

    def one(self, step: int, env: int) -> dict[str, Any]:
        env = range(self._envs[-1].stop)[env]
        worker = bisect.bisect(self._envs, env, key=lambda envs: envs.start) - 1
        part, at = self._part(worker, step), env - self._envs[worker].start
        info = part.infos()[at]
        if final := part.side.get("finals", {}).get(at):
            return {"final_obs": final[0], "final_info": final[1]} | info
        return info
