"""A trained policy, for use in a program."""

from __future__ import annotations

import functools
import operator
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from agentclient.errors import RunError
from agentclient.learn.architecture import describe_inputs, describe_output
from agentclient.learn.encoders import to_arrays
from agentclient.learn.policy import Policy
from agentclient.learn.run import POLICY
from agentclient.learn.storage import load_policy


def load(run_dir: str | os.PathLike[str]) -> TrainedPolicy:
    """The policy of a run directory, or of a policy.safetensors file. It runs on the CPU."""
    path = Path(run_dir)
    return TrainedPolicy(load_policy(path if path.is_file() else path / POLICY))


class TrainedPolicy:
    """What `load` returns."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._outputs = policy.acting()
        self._generator = torch.Generator()
        self._generator.seed()

    def seed(self, seed: int) -> None:
        """Make the samples of `predict(..., deterministic=False)` repeatable."""
        self._generator.manual_seed(seed)

    def predict(self, observation: Any, deterministic: bool = True) -> Any:
        """The action for one observation: the likeliest, or else a sample."""
        policy = self._policy
        self._check(observation)
        arrays = [each.copy() for each in to_arrays(policy.architecture.inputs, observation, 1)]
        noise = None if deterministic else policy.head.noise(1, self._generator)
        return policy.head.for_env(policy.head.choose(self._outputs(arrays, None), noise))[0]

    def _check(self, observation: Any) -> None:
        for each in self._policy.architecture.inputs:
            name = "observation" + "".join(f"[{key!r}]" for key in each.path)
            try:
                shape = np.shape(functools.reduce(operator.getitem, each.path, observation))
            except (LookupError, TypeError):
                raise ValueError(f"the policy needs {name}, which is missing") from None
            if shape != tuple(each.shape):
                raise ValueError(
                    f"the policy needs {name} of shape {tuple(each.shape)}, not {shape}"
                )


def check_fit(
    trained: TrainedPolicy, observation_space: Space[Any], action_space: Space[Any]
) -> None:
    architecture = trained._policy.architecture
    if describe_inputs(observation_space) != architecture.inputs:
        raise RunError(f"the policy was trained on other observations than {observation_space}")
    if describe_output(action_space) != architecture.output:
        raise RunError(f"the policy was trained on other actions than {action_space}")
