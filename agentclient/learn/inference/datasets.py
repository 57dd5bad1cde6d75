"""Keeps an evaluation's episodes as a Minari dataset."""

from __future__ import annotations

import re
import shutil
import warnings
from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np

from agentclient.errors import RunError
from envserver.wire.frames.tree import Tree

try:
    import h5py  # noqa: F401
    import minari.serialization
except ImportError as error:
    raise RunError(f"--record needs {error.name}. Run: pip install 'envserver[record]'") from None

Env = gymnasium.Env[Any, Any]


class Dataset(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gathers episodes, for `save` to store."""

    def __init__(self, env: Env, dataset_id: str) -> None:
        super().__init__(env)
        _check_storable(env)
        if not re.fullmatch(r"([\w-]{2,}/)*[\w-]+-v\d+", dataset_id):
            raise RunError(f"a dataset id looks like cartpole/expert-v0, unlike {dataset_id!r}")
        self.path = minari.storage.get_dataset_path(dataset_id)
        if self.path.exists():
            raise RunError(f"the dataset {dataset_id} exists already, in {self.path}")
        self._id = dataset_id
        self._episodes: list[tuple[int | None, list[Any], list[tuple[Any, ...]]]] = []

    def reset(self, **options: Any) -> Any:
        observation, info = super().reset(**options)
        self._episodes.append((options.get("seed"), [observation], []))
        return observation, info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = super().step(action)
        _, observations, steps = self._episodes[-1]
        observations.append(observation)
        steps.append((action, np.asarray(reward, float).item(), bool(terminated), bool(truncated)))
        return observation, reward, terminated, truncated, info

    def save(self, env_id: str | None, algorithm: str, failed_seeds: Collection[int] = ()) -> None:
        """With `env_id`, Minari can make the environment again."""
        tree = Tree(self.observation_space)
        buffers = []
        for seed, observations, steps in (e for e in self._episodes if e[0] not in failed_seeds):
            actions, rewards, terminations, truncations = map(np.array, zip(*steps, strict=True))
            truncations[-1] |= not terminations[-1]  # The evaluation's own limit ended it.
            stacked = (np.array([leaf.pick(each) for each in observations]) for leaf in tree.leaves)
            buffer = minari.data_collector.EpisodeBuffer(
                seed=seed,
                observations=tree.join(stacked),
                actions=actions,
                rewards=rewards,
                terminations=terminations,
                truncations=truncations,
            )
            buffers.append(buffer)
        # Given an id, Minari would make the environment, and its simulator may not be here.
        described: Env = gymnasium.Env()
        described.observation_space, described.action_space = tree.space, self.action_space
        described.spec = gymnasium.spec(env_id) if env_id else None
        if self.path.exists():
            raise RunError(f"the dataset {self._id} exists already, in {self.path}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # It asks for an author and so on.
                # As JPEG, which is Minari's default, images would change.
                minari.create_dataset_from_buffers(
                    self._id, buffers, env=described, algorithm_name=algorithm, jpeg_encoding=False
                )
        except BaseException:
            shutil.rmtree(self.path, ignore_errors=True)  # Half a dataset would block a retry.
            raise


def _check_storable(env: Env) -> None:
    """Before the evaluation, whose episodes would be lost."""
    for space in (env.observation_space, env.action_space):
        try:
            minari.serialization.serialize_space(space)
        except (NotImplementedError, TypeError, ValueError):
            raise RunError(f"--record cannot store {space}: Minari has no form for it") from None
