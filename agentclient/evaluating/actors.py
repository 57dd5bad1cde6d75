"""How a policy chooses the actions of the episodes that are under way."""

from __future__ import annotations

import abc
import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agentclient.errors import RefusedError
from agentclient.stepping.orders import pick
from agentclient.vector_env import RemoteVectorEnv
from envserver.wire.frames.tree import Tree

Call = Callable[[str], Any]  # Calls a method of one environment.


class Actor(abc.ABC):
    chunk = 1  # How many steps' actions it chooses at once.
    needs_infos = False

    def begin(self, env: int, seed: int, info: dict[str, Any], call: Call) -> None:  # noqa: B027
        """This environment has been reset."""

    @abc.abstractmethod
    def act(self, envs: Sequence[int], observations: Any, infos: list[Any]) -> list[Any]:
        """For each step of a chunk, the actions of `envs`. It is given the results of all."""


def rows_of(tree: Tree, batch: Any, rows: Sequence[int]) -> Any:
    if isinstance(rows, range):  # They are all.
        return batch
    columns = (pick(column, rows) for column in tree.split(batch))
    return tree.join(tuple(each) if type(each) is list else each for each in columns)


def row_of(tree: Tree, batch: Any, row: int) -> Any:
    return tree.join(column[row] for column in tree.split(batch))


class FunctionActor(Actor):
    """A user's function. One with memory gets every row at every call."""

    def __init__(self, policy: Callable[..., Any], chunk: int, vector: RemoteVectorEnv) -> None:
        self._policy, self.chunk = policy, chunk
        self._observations = Tree(vector.single_observation_space)
        self._actions = Tree(vector.single_action_space)
        self._starts = np.zeros(vector.num_envs, np.bool_)
        self._has_memory = False
        with contextlib.suppress(TypeError, ValueError):  # It has no signature to read.
            self._has_memory = "episode_starts" in inspect.signature(policy).parameters

    def begin(self, env: int, seed: int, info: dict[str, Any], call: Call) -> None:
        self._starts[env] = True

    def act(self, envs: Sequence[int], observations: Any, infos: list[Any]) -> list[Any]:
        if self._has_memory:
            starts, self._starts = self._starts, np.zeros_like(self._starts)
            chosen = self._policy(observations, episode_starts=starts)
        else:
            chosen = self._policy(rows_of(self._observations, observations, envs))
        tree, count = self._actions, len(self._starts) if self._has_memory else len(envs)
        columns = [self._checked(leaf, chosen, count) for leaf in tree.leaves]
        if self._has_memory:
            columns = [pick(column, envs) for column in columns]
        if self.chunk == 1:
            return [tree.join(columns)]
        return [
            tree.join(e[:, at] if type(e) is np.ndarray else [r[at] for r in e] for e in columns)
            for at in range(self.chunk)
        ]

    def _checked(self, leaf: Any, chosen: Any, count: int) -> Any:
        if leaf.dtype is None:
            return list(leaf.pick(chosen))
        column, steps = np.asarray(leaf.pick(chosen)), (self.chunk,) * (self.chunk > 1)
        if column.shape == (count, 1, *leaf.shape) and not steps:
            column = column[:, 0]
        if column.shape != (shape := (count, *steps, *leaf.shape)):
            raise RefusedError(
                f"for {count} observations, the policy must return {leaf.name('actions')} of shape "
                f"{shape}, not {column.shape}"
            )
        return column
