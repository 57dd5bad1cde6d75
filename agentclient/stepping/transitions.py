"""What `step_many` and `rollout` return."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from agentclient.stepping.info_batching import pick_info
from envserver.wire.frames.tree import Tree

# One step's infos are Gymnasium's batch, SB3's list, or a single environment's dict.
Form = Literal["batched", "list", "single"]


class Infos(Protocol):
    """Reads them only when they are asked for, as that can cost more than all the rest."""

    form: Form

    def batched(self) -> list[Any]: ...

    def one(self, step: int, env: int) -> dict[str, Any]: ...


@dataclass(eq=False)
class Transitions:
    """The results of many steps. Each has the steps as its first axis.

    Attributes:
        observations: Nested as one step's are. With `observations="last"`, the last step's alone.
        rewards, terminated, truncated: Arrays.
        actions: What `step_many` would take to give these results.
    """

    observations: Any
    rewards: NDArray[Any]
    terminated: NDArray[Any]
    truncated: NDArray[Any]
    actions: Any
    _infos: Infos = field(repr=False)
    # For the learners: a network's raw actions, and its masks if it uses them.
    _choices: tuple[NDArray[Any], NDArray[np.bool_] | None] | None = field(default=None, repr=False)

    @functools.cached_property
    def infos(self) -> list[Any]:
        """For each step, the infos that `step` would have returned."""
        return self._infos.batched()

    def info_of(self, step: int, env: int = 0) -> dict[str, Any]:
        """One environment's info at one step. It is quicker than `infos` if you need only a few."""
        return self._infos.one(step, env)

    @property
    def dones(self) -> NDArray[np.bool_]:
        """Where an episode was terminated or truncated."""
        return np.asarray(np.logical_or(self.terminated, self.truncated))

    def __len__(self) -> int:
        return len(self.rewards)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_infos": ListedInfos(self.infos, self._infos.form)}


@dataclass
class ListedInfos:
    """Those that have been read already."""

    steps: list[Any]
    form: Form

    def batched(self) -> list[Any]:
        return self.steps

    def one(self, step: int, env: int) -> dict[str, Any]:
        infos = self.steps[step]
        if self.form == "batched":
            return pick_info(infos, env)
        found: dict[str, Any] = infos[env] if self.form == "list" else [infos][env]
        return found


def stack(tree: Tree, values: Sequence[Any]) -> Any:
    """Observations or batches of them, one for each step."""
    return tree.join(leaf.stack(map(leaf.pick, values)) for leaf in tree.leaves)
