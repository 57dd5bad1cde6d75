"""A trained policy, for use in a program."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from agentclient.errors import RunError
from agentclient.learn.networks.policy import Policy
from agentclient.learn.runs import directory
from agentclient.learn.runs.storage import build_policy, load_policy
from envserver.policy.choosers import noise_stream
from envserver.policy.masks import Flags, mask_inputs, observed_masks, read_masks
from envserver.policy.network import Network
from envserver.policy.observations import leaves_to_arrays
from envserver.policy.spaces import Input, describe_inputs, describe_output


def load(run_dir: str | os.PathLike[str], *, best: bool = False) -> TrainedPolicy:
    """The policy of a run directory, or of a policy.safetensors file. It runs on the CPU.

    Args:
        best: Take the policy that scored highest in the evaluations of `eval_every`, and not the
            newest.
    """
    return TrainedPolicy(read_policy(Path(run_dir), best))


def read_policy(path: Path, best: bool) -> Policy:
    if path.is_file():
        if best:
            raise RunError(f"the best policy is a run directory's, but {path} is a file")
        return load_policy(path)
    if best:
        if path.is_dir() and not (path / directory.BEST).exists():
            raise RunError(
                f"{path} has no best policy: only a training with --eval-every keeps one"
            )
        return load_policy(path / directory.BEST)
    if path.resolve() in directory.claimed:
        warnings.warn(
            f"{path} is being trained, so this is the policy of its last checkpoint. A callback "
            "has the present one as progress.policy",
            stacklevel=3,
        )
    return build_policy(directory.newest_policy(path))


class TrainedPolicy:
    """What `load` returns."""

    def __init__(self, policy: Policy, as_in_workers: bool = False) -> None:
        """With a worker's arithmetic, it can be neither pickled nor shared between threads."""
        self._policy = policy
        self._inputs = policy.architecture.inputs
        self._outputs = policy.acting([] if as_in_workers and not policy.images else None)
        self._chooser = policy.head.chooser()
        self._generator = np.random.default_rng()

    def seed(self, seed: int) -> None:
        """Make the samples of `predict(..., deterministic=False)` repeatable."""
        self._generator = noise_stream(seed % 2**64, 0)

    def predict(self, observation: Any, deterministic: bool = True, action_mask: Any = None) -> Any:
        """The action for one observation: the likeliest, or else a sample.

        Args:
            action_mask: A flag for each choice, true for those that are allowed. A policy that was
                trained on an "action_mask" entry of its observations finds it there.
        """
        leaves = [_leaf(each, observation, ())[None] for each in self._inputs]
        masks = None if action_mask is None else [action_mask]
        return self._choose(leaves, deterministic, masks)[0]

    def predict_batch(
        self, observations: Any, deterministic: bool = True, action_mask: Any = None
    ) -> NDArray[Any]:
        """The actions for a vector's observations, or for a list of single ones.

        Args:
            action_mask: One mask for each observation.
        """
        if isinstance(observations, list):
            leaves = [
                np.array([_leaf(each, one, ()) for one in observations]) for each in self._inputs
            ]
        else:
            rows = _leaf(self._inputs[0], observations, None).shape[:1] or (1,)
            leaves = [_leaf(each, observations, rows) for each in self._inputs]
        return self._choose(leaves, deterministic, action_mask)

    def _choose(self, leaves: list[NDArray[Any]], deterministic: bool, given: Any) -> NDArray[Any]:
        chooser, count = self._chooser, len(leaves[0])
        if not count:
            output = self._policy.architecture.output
            return np.empty((0, *output.shape), output.dtype)
        masks = self._masks(leaves, given)
        arrays = [each.copy() for each in leaves_to_arrays(self._inputs, leaves, count)]
        noise = None if deterministic else chooser.noise(count, self._generator)
        return chooser.for_env(chooser.choose(self._outputs(arrays, None), noise, masks))

    def _network_for(self, observation_space: Space[Any], action_space: Space[Any]) -> Network:
        """For `rollout`."""
        check_fit(self, observation_space, action_space)
        if network := self._policy.network():
            return network
        raise RunError(
            "workers cannot run a policy with images. Call `step` with its `predict_batch`, or "
            "give that method to a drop-in's `rollout`"
        )

    @property
    def _runs_in_workers(self) -> bool:
        """This and the next are for `evaluate`."""
        return not self._policy.images

    def _actor(self, vector: Any, deterministic: bool) -> Any:
        from agentclient.learn.inference.acting import VectorActor  # It imports this module.

        return VectorActor(self._policy, vector, deterministic)

    def _masks(self, leaves: list[NDArray[Any]], given: Any) -> Flags | None:
        architecture, count = self._policy.architecture, len(leaves[0])
        if given is None:
            if not architecture.action_mask:
                return None
            if not mask_inputs(self._inputs):
                warnings.warn(
                    "this policy was trained with action masks. Without action_mask=, it may "
                    "choose an action that is not allowed",
                    stacklevel=4,
                )
                return None
            given = observed_masks(self._inputs, leaves, count)
        if not architecture.output.counts:
            raise ValueError("an action mask is for Discrete and MultiDiscrete actions")
        if len(given) != count:
            raise ValueError(f"expected a mask for each of {count} observations, not {len(given)}")
        return read_masks(
            given,
            architecture.output.counts,
            lambda at: f"the mask of observation {at}" if count > 1 else "the mask",
        )


def _leaf(each: Input, observation: Any, rows: tuple[int, ...] | None) -> NDArray[Any]:
    """`rows` are the axes before the leaf's own, or None if any shape will do."""
    try:
        leaf = np.asarray(each.pick(observation))
    except (LookupError, TypeError):
        raise ValueError(f"the policy needs {each.name}, which is missing") from None
    if rows is not None and leaf.shape != (expected := (*rows, *each.shape)):
        raise ValueError(f"the policy needs {each.name} of shape {expected}, not {leaf.shape}")
    return leaf


def check_fit(
    trained: TrainedPolicy, observation_space: Space[Any], action_space: Space[Any]
) -> None:
    architecture = trained._policy.architecture
    if describe_inputs(observation_space) != architecture.inputs:
        raise RunError(f"the policy was trained on other observations than {observation_space}")
    if describe_output(action_space) != architecture.output:
        raise RunError(f"the policy was trained on other actions than {action_space}")
