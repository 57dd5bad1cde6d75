"""A vector's latest results, gathered from its workers' frames."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentclient.transport.worker import Worker
from envserver.wire import WireError
from envserver.wire.frames.codecs import SCALAR_TAGS
from envserver.wire.frames.columns import Columns, quickest_columns
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tree import Tree

_FLOAT64 = np.dtype(np.float64)
REWARD_TYPES = {tag: np.dtype(kind) for kind, tag in SCALAR_TAGS.items()}


class Results:
    """One row for each environment. A leaf of variable size has an array of objects."""

    def __init__(self, tree: Tree, num_envs: int, shared: Slots | None = None) -> None:
        """Given a session's `shared` slots, it lives in those, and a lock step gathers nothing."""
        self._tree = tree
        self._shared = shared
        if shared:
            arrays = shared.result_arrays()
        else:
            arrays = [
                np.full(num_envs, None, object)
                if leaf.dtype is None
                else np.zeros((num_envs, *leaf.shape), leaf.dtype)
                for leaf in tree.leaves
            ]
            arrays += [np.zeros(num_envs, each) for each in (np.float64, np.bool_, np.bool_)]
        *self._columns, self.rewards, self.terminated, self.truncated = arrays
        self._plain = not tree.nested and tree.fixed
        self.reward_type = _FLOAT64  # A native vector's rewards may have another.
        self._arrays = arrays
        self._vector_rewards: NDArray[Any] | None = None  # Once any reward has been an array.
        self._bytes = [each.reshape(-1).view(np.uint8).data for each in arrays if tree.fixed]
        columns = quickest_columns if tree.fixed else Columns
        self._copy_all, self._copy_scalars = columns(arrays).copies, columns(arrays[-3:]).copies

    @property
    def has_vector_rewards(self) -> bool:
        return self._vector_rewards is not None

    def lie_plainly_in(self, slots: Slots) -> bool:
        """Whether the results live in `slots`, with all observations in one array."""
        return self._plain and slots is self._shared

    def gather_all(self, slots: Slots, envs: range) -> None:
        """Take in slots of fixed size, which hold results for `envs`."""
        self.gatherer(slots, envs)()

    def gatherer(self, slots: Slots, envs: range) -> Callable[[], None]:
        """`gather_all` for slots that are gathered again and again."""
        sources: Any = (*slots.observations, slots.rewards, slots.terminated, slots.truncated)
        tag, copies = slots.rewards.tag, []
        if slots is not self._shared:  # A memoryview copies five times quicker than NumPy.
            for into, (_, data, _) in zip(self._bytes, sources, strict=True):
                start = len(data) // len(envs) * envs.start
                copies.append((into[start : start + len(data)], data))

        def gather() -> None:
            if tag[0]:
                self.reward_type = REWARD_TYPES.get(tag[0], self.reward_type)
            for into, data in copies:
                into[:] = data

        return gather

    def gather(self, worker: Worker, envs: Sequence[int], side: dict[str, Any]) -> None:
        """Take in the worker's answer, which holds results for `envs`."""
        slots, count = worker.answer_slots, len(envs)
        self.gather_vector_rewards(envs, side)
        if envs is worker.envs and self._bytes:
            self.gather_all(slots, worker.envs)
            return
        if tag := slots.rewards.tag[0]:
            self.reward_type = REWARD_TYPES.get(tag, self.reward_type)
        where = list(envs)
        for index, slot in enumerate(slots.observations):
            if slot is None:
                if index not in side.get("leaves", ()):
                    raise WireError("a value of variable size is missing from the side message")
                self._columns[index][where] = np.fromiter(side["leaves"][index], object, count)
            else:
                self._columns[index][where] = slot.rows[:count]
        self.rewards[where] = slots.rewards.rows[:count]
        self.terminated[where] = slots.terminated.rows[:count]
        self.truncated[where] = slots.truncated.rows[:count]

    def gather_vector_rewards(self, envs: Sequence[int], side: dict[str, Any]) -> None:
        if (given := side.get("rewards")) is not None:
            if type(given) is not np.ndarray or given.shape[:1] != (len(envs),):
                raise WireError("a side message's rewards have no row for each environment")
            if self._vector_rewards is None:
                self._vector_rewards = np.zeros((len(self.rewards), *given.shape[1:]), given.dtype)
        if self._vector_rewards is not None:
            self._vector_rewards[list(envs)] = 0 if given is None else given

    def rewards_of(self, envs: NDArray[np.int64]) -> NDArray[Any]:
        """Call it once for each result: a lock step of resets alone gathers no vector rewards."""
        if self._vector_rewards is None:
            return self.rewards[envs].astype(self.reward_type, copy=False)
        rewards = self._vector_rewards[envs]
        self._vector_rewards[envs] = 0
        return rewards

    def copies(self) -> list[NDArray[Any]]:
        return self._copy_all()

    def put_back(self, copies: list[NDArray[Any]]) -> None:
        for array, saved in zip(self._arrays, copies, strict=True):
            array[...] = saved

    def step_result(self, copy: bool, infos: dict[str, Any]) -> Any:
        """What Gymnasium's `step` returns. Only the observations may be views."""
        arrays = self._copy_all() if copy else [*self._columns, *self._copy_scalars()]
        if self._vector_rewards is not None:
            arrays[-3] = self.rewards_of(np.arange(len(self.rewards)))
        elif self.reward_type is not _FLOAT64:
            arrays[-3] = arrays[-3].astype(self.reward_type, copy=False)
        if self._plain:
            return *arrays, infos
        return self._join(arrays[:-3]), *arrays[-3:], infos

    def observations(self, copy: bool) -> Any:
        if self._plain:
            return self._columns[0].copy() if copy else self._columns[0]
        return self._join([column.copy() if copy else column for column in self._columns])

    def observations_of(self, envs: NDArray[np.int64]) -> Any:
        return self._join([column[envs] for column in self._columns])

    def observation_of(self, env: int) -> Any:
        return self._tree.join(column[env] for column in self._columns)

    def _join(self, columns: list[NDArray[Any]]) -> Any:
        return self._tree.join(tuple(each) if each.dtype == object else each for each in columns)
