"""Keeps an evaluation's episodes as a Minari dataset."""

from __future__ import annotations

import re
import shutil
import warnings
from typing import Any

import gymnasium
import numpy as np

from agentclient.errors import RunError
from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.tree import Tree

try:
    import h5py  # noqa: F401
    import minari.serialization
except ImportError as error:
    raise RunError(f"--record needs {error.name}. Run: pip install 'envserver[record]'") from None

Space = gymnasium.Space[Any]


class Dataset:
    """Observes an evaluation's episodes, for `save` to store."""

    def __init__(self, observation_space: Space, action_space: Space, dataset_id: str) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        _check_storable(observation_space, action_space)
        if not re.fullmatch(r"([\w-]{2,}/)*[\w-]+-v\d+", dataset_id):
            raise RunError(f"a dataset id looks like cartpole/expert-v0, unlike {dataset_id!r}")
        self.path = minari.storage.get_dataset_path(dataset_id)
        if self.path.exists():
            raise RunError(f"the dataset {dataset_id} exists already, in {self.path}")
        self._id = dataset_id
        self._episodes: dict[int, tuple[list[Any], list[tuple[Any, ...]]]] = {}

    def begin(self, seed: int, observation: Any, render: object) -> None:
        self._episodes[seed] = [observation], []

    def step(self, seed: int, action: Any, transition: Transition, render: object) -> None:
        observations, steps = self._episodes[seed]
        observations.append(transition[0])
        steps.append((action, *transition[1:4]))

    def end(self, seed: int, last_info: dict[str, Any] | None) -> None:
        """`save` is told which were finished."""

    def save(self, env_id: str | None, algorithm: str, seeds: list[int]) -> None:
        """With `env_id`, Minari can make the environment again."""
        tree = Tree(self.observation_space)
        buffers = []
        for seed in seeds:
            observations, steps = self._episodes[seed]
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
        described: gymnasium.Env[Any, Any] = gymnasium.Env()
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


def _check_storable(*spaces: Space) -> None:
    """Before the evaluation, whose episodes would be lost."""
    for space in spaces:
        try:
            minari.serialization.serialize_space(space)
        except (NotImplementedError, TypeError, ValueError):
            raise RunError(f"--record cannot store {space}: Minari has no form for it") from None
