"""Keeps what an evaluation plays: as a video, or as a Minari dataset."""

from __future__ import annotations

import importlib
import inspect
import re
import shutil
import warnings
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from agentclient.errors import RunError
from envserver.wire.frames.tree import Leaf, Tree

Env = gymnasium.Env[Any, Any]
Wrapper = gymnasium.Wrapper[Any, Any, Any, Any]


def _need(flag: str, *modules: str) -> Any:
    try:
        return [importlib.import_module(module) for module in modules][0]  # noqa: RUF015
    except ImportError as error:
        raise RunError(f"{flag} needs {error.name}. Run: pip install 'envserver[record]'") from None


class Video(Wrapper):
    """Writes the first episode's frames as they come. Close it to finish the file."""

    def __init__(self, env: Env, path: Path) -> None:
        super().__init__(env)
        kind = path.suffix.lower()
        if kind not in (".mp4", ".gif"):
            raise RunError(f"--video takes a file that ends in .mp4 or .gif, not {path}")
        imageio = _need("--video", "imageio.v2", "imageio_ffmpeg")
        fps = env.metadata.get("render_fps") or 30
        path.parent.mkdir(parents=True, exist_ok=True)
        # Browsers slow down a GIF whose frames last under 20 ms, and H.264 wants even sides.
        gif = {"duration": max(20, 1000 / fps), "loop": 0}
        options = gif if kind == ".gif" else {"fps": fps, "macro_block_size": 2}
        self._writer = imageio.get_writer(path.absolute(), **options)
        self._episodes = 0

    def reset(self, **options: Any) -> Any:
        self._episodes += 1
        return self._film(super().reset(**options))

    def step(self, action: Any) -> Any:
        return self._film(super().step(action))

    def _film(self, result: Any) -> Any:
        if self._episodes == 1:
            self._writer.append_data(self.render())
        return result

    def close(self) -> None:
        self._writer.close()
        super().close()


class Dataset(Wrapper):
    """Gathers episodes, for `save` to store."""

    def __init__(self, env: Env, dataset_id: str) -> None:
        super().__init__(env)
        self._minari = _need("--record", "minari", "h5py")
        create = self._minari.create_dataset_from_buffers
        # Without this switch, Minari stores images as JPEG, which changes them.
        can_keep_images = "jpeg_encoding" in inspect.signature(create).parameters
        self._options = {"jpeg_encoding": False} if can_keep_images else {}
        if not can_keep_images and any(map(_is_image, Tree(env.observation_space).leaves)):
            raise RunError(
                "--record needs Minari 0.5.4 to store images unchanged. Run: pip install "
                "--upgrade minari"
            )
        _check_storable(env)
        if not re.fullmatch(r"([\w-]{2,}/)*[\w-]+-v\d+", dataset_id):
            raise RunError(f"a dataset id looks like cartpole/expert-v0, unlike {dataset_id!r}")
        self.path = self._minari.storage.get_dataset_path(dataset_id)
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

    def save(self, env_id: str | None, algorithm: str) -> None:
        """With `env_id`, Minari can make the environment again."""
        tree = Tree(self.observation_space)
        buffers = []
        for seed, observations, steps in self._episodes:
            actions, rewards, terminations, truncations = map(np.array, zip(*steps, strict=True))
            truncations[-1] |= not terminations[-1]  # The evaluation's own limit ended it.
            stacked = (np.array([leaf.pick(each) for each in observations]) for leaf in tree.leaves)
            buffer = self._minari.data_collector.EpisodeBuffer(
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
                self._minari.create_dataset_from_buffers(
                    self._id, buffers, env=described, algorithm_name=algorithm, **self._options
                )
        except BaseException:
            shutil.rmtree(self.path, ignore_errors=True)  # Half a dataset would block a retry.
            raise


def _is_image(leaf: Leaf) -> bool:
    """As Minari judges it, or more widely."""
    return leaf.dtype == np.uint8 and len(leaf.shape) in (2, 3) and min(leaf.shape[:2]) >= 32


def _check_storable(env: Env) -> None:
    """Before the evaluation, whose episodes would be lost."""
    for space in (env.observation_space, env.action_space):
        try:
            importlib.import_module("minari.serialization").serialize_space(space)
        except (NotImplementedError, TypeError, ValueError):
            raise RunError(f"--record cannot store {space}: Minari has no form for it") from None
