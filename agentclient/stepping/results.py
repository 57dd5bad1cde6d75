"""A vector's latest results: its result frame, and what the side messages add to that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import msgpack
import numpy as np
from numpy.typing import NDArray

from agentclient.stepping.info_batching import Part, batch_infos
from agentclient.transport.commands import SideReader
from agentclient.transport.worker import Worker
from envserver.core import compiled
from envserver.signals import raise_if_from_signal
from envserver.wire import WireError
from envserver.wire.frames.layout import Slots
from envserver.wire.frames.tags import SCALAR_TAGS

# One worker's answer: its index, the environments concerned, and its message.
Arrival: TypeAlias = tuple[int, Sequence[int], bytes]

_REWARD_TYPES = {tag: np.dtype(kind) for kind, tag in SCALAR_TAGS.items()}


def unpack_for_core(packed: bytes) -> Any:
    """None for a message that is malformed, which the general path then explains."""
    try:
        return msgpack.unpackb(packed, ext_hook=lambda *marker: marker)
    except ValueError as error:
        raise_if_from_signal(error)
        return None


class Results:
    """One row for each environment. A leaf of variable size has an array of objects."""

    def __init__(self, workers: list[Worker], slots: Slots, is_native: bool) -> None:
        self._tree, self._encoding = workers[0].observations, workers[0].encoding
        self._whole = tuple(worker.envs for worker in workers)
        self._columns = [
            slot.rows if slot else np.full(workers[-1].envs.stop, None, object)
            for slot in slots.observations
        ]
        self._scalars = [slots.rewards.rows, slots.terminated.rows, slots.truncated.rows]
        self.rewards, self.terminated, self.truncated = self._scalars
        self._arrays = self._columns + self._scalars
        self.reward_tags = slots.rewards.tags
        self._reward_tag = is_native and self.reward_tags  # Its rewards may have another dtype.
        self._zero_reward: NDArray[Any] | None = None  # Once any reward has been an array.
        self._is_one_array = self._tree.fixed and not self._tree.nested
        self.side_reader = SideReader(self._encoding)
        self._read_in_core = None  # It declines unusual infos.
        if compiled and self._tree.fixed and not is_native:
            self._read_in_core = compiled.ResultReader(self._arrays, unpack_for_core).read

    def transition(self, arrived: list[Arrival], copy: bool) -> Any:
        """What Gymnasium's `step` returns, for these environments in the order of `envs_of`."""
        arrived.sort()
        found = (copy and self._read_in_core and self._read_in_core(arrived)) or self._batch(
            arrived, copy
        )
        return found if self._is_one_array else (self._join(found[:-4]), *found[-4:])

    def _batch(self, arrived: list[Arrival], copy: bool) -> tuple[Any, ...]:
        """Each leaf, the rewards, the two flags and the infos."""
        parts = self.read(arrived)
        count = sum(len(part.envs) for part in parts)
        infos = batch_infos(parts, count)
        if tuple(part.envs for part in parts) != self._whole:
            envs = envs_of(arrived)
            arrays = [array[envs] for array in self._arrays]
        else:
            arrays = [each.copy() if copy else each for each in self._columns]
            arrays += map(np.ndarray.copy, self._scalars)
        arrays[-3] = self.rewards_as_given(parts, arrays[-3])
        return *arrays, infos

    def rewards_as_given(self, parts: list[Part], numbers: NDArray[Any]) -> NDArray[Any]:
        """Those of the frame are float64, and one number each."""
        if self._zero_reward is not None:
            return _vector_rewards(parts, numbers, self._zero_reward)
        tag = self._reward_tag and self._reward_tag[0]
        return numbers.astype(_REWARD_TYPES.get(tag), copy=False) if tag else numbers

    def read(self, arrived: list[Arrival]) -> list[Part]:
        """Unpack the side messages, in order, and take in the observations that they hold."""
        parts = []
        for _, envs, packed in sorted(arrived):
            side = self.side_reader.read(packed, len(envs)) if packed else {}
            parts.append(Part(envs, side))
            if (rewards := side.get("rewards")) is not None:
                if type(rewards) is not np.ndarray or rewards.shape[:1] != (len(envs),):
                    raise WireError("a side message's rewards have no row for each environment")
                self._zero_reward, self._read_in_core = np.zeros_like(rewards[0]), None
            for index, leaf in enumerate(() if self._tree.fixed else self._tree.leaves):
                if leaf.dtype is None:
                    if (given := side.get("leaves", {}).get(index)) is None:
                        raise WireError("a value of variable size is missing from the side message")
                    self._columns[index][envs] = np.fromiter(given, object, len(envs))
        return parts

    def without(self, arrived: list[Arrival], envs: set[int]) -> list[Arrival]:
        """What remains to be received when these environments are reset."""
        parts = [(each[0], *self.read([each])[0].without(envs)) for each in arrived]
        return [(worker, rest, self._encoding.pack(side)) for worker, rest, side in parts if rest]

    def ended(self) -> list[int]:
        """The environments whose last step ended an episode."""
        found: list[int] = np.flatnonzero(self.terminated | self.truncated).tolist()
        return found

    def copies(self) -> list[NDArray[Any]]:
        return [array.copy() for array in self._arrays]

    def put_back(self, copies: list[NDArray[Any]]) -> None:
        for array, saved in zip(self._arrays, copies, strict=True):
            array[...] = saved

    def observations(self, copy: bool) -> Any:
        return self._join([column.copy() for column in self._columns] if copy else self._columns)

    def observation_of(self, env: int) -> Any:
        return self._tree.join(column[env] for column in self._columns)

    def _join(self, columns: Sequence[NDArray[Any]]) -> Any:
        if self._is_one_array:
            return columns[0]
        return self._tree.join(tuple(each) if each.dtype == object else each for each in columns)


def envs_of(arrived: list[Arrival]) -> NDArray[np.int64]:
    return np.array([env for _, envs, _ in arrived for env in envs], np.int64)


def _vector_rewards(parts: list[Part], numbers: NDArray[Any], zero: NDArray[Any]) -> NDArray[Any]:
    """A worker that has only reset sends no arrays, and its numbers stand for them."""
    rewards, start = np.zeros((len(numbers), *zero.shape), zero.dtype), 0
    rewards.T[...] = numbers
    for envs, side in parts:
        if "rewards" in side:
            rewards[start : start + len(envs)] = side["rewards"]
        start += len(envs)
    return rewards
