"""The action masks of a worker's environments, for a network that acts in them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from envserver.policy.errors import RunError
from envserver.policy.masks import (
    KEY,
    METHOD,
    SOURCES,
    Flags,
    Source,
    mask_inputs,
    observed_masks,
    own_answer,
    read_masks,
)
from envserver.policy.spaces import Input, Output
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Plan
from envserver.worker.attributes import Access
from envserver.worker.commands import Commands
from envserver.worker.errors import NoAttributeError


class GroupMasks:
    def __init__(self, plan: Plan, commands: Commands, inputs: list[Input], output: Output) -> None:
        self._plan, self._group, self._frames = plan, commands.group, commands.frames
        self._inputs, self._output = inputs, output
        self._are_observed = bool(mask_inputs(inputs))
        self._method = Access(pb.Attribute(name=METHOD, verb=pb.Attribute.CALL), plan)

    def now(self, leaves: list[Any]) -> Flags:
        """An environment that will ignore its action allows all."""
        plan = self._plan
        masks = np.ones((plan.num_envs, self._output.width), np.bool_)
        if rows := [*filter(self._will_act, self._group.rows)]:
            source, given = self._find(rows, leaves)
            masks[rows] = read_masks(
                given,
                self._output.counts,
                lambda at: f"{SOURCES[source]} of environment {plan.first_env + rows[at]}",
            )
        return masks

    def _will_act(self, row: int) -> bool:
        state = self._group.state
        if row in state.ended or row in state.unreported:
            return False
        return self._plan.autoreset == pb.Vector.SAME_STEP or not any(
            self._frames.outcome_of(row)[1:]
        )

    def _find(self, rows: Sequence[int], leaves: list[Any]) -> tuple[Source, Any]:
        plan = self._plan
        if self._are_observed:
            return "observation", observed_masks(self._inputs, leaves, plan.num_envs)[rows]
        given = [self._frames.info_value(row, KEY) for row in rows]
        if not (lacking := [row for row, mask in zip(rows, given, strict=True) if mask is None]):
            return "info", given
        try:
            answers = self._group.apply(rows, self._method.reach, self._method.arguments(len(rows)))
        except NoAttributeError:
            raise RunError(
                f"environment {plan.first_env + lacking[0]} gave an info without {KEY!r}, and has "
                f"no method {SOURCES['method']}"
            ) from None
        pairs = zip(answers, rows, strict=True)
        return "method", [own_answer(*each, plan.num_envs, self._output.width) for each in pairs]
