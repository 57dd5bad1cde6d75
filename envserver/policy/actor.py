"""A network's step: from a batch of observations to the actions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver.core import compiled
from envserver.policy.choosers import make_chooser, noise_stream
from envserver.policy.masks import Flags
from envserver.policy.mlp import Floats, row_by_row, suits_the_core
from envserver.policy.network import Network
from envserver.policy.observations import CLIP, leaves_to_arrays, normalizer
from envserver.policy.spaces import Input, Output

_NOISE_STEPS = 128  # Drawn at a time.


class Actor:
    def __init__(self, network: Network, inputs: list[Input], output: Output) -> None:
        self._network, self._inputs, self._output = network, inputs, output
        self._normalize = normalizer(network.normalization)
        self._forward = row_by_row(network.layers, network.tanh)
        self._chooser = make_chooser(output, network.spread)

    def noise(self, seed: int | None, envs: range) -> Iterator[Floats | None]:
        """For each step in turn. Without a seed there is none, and it acts deterministically."""
        if seed is None:
            return itertools.repeat(None)
        streams = [noise_stream(seed, env) for env in envs]
        return itertools.chain.from_iterable(
            np.stack([self._chooser.noise(_NOISE_STEPS, stream) for stream in streams], 1)
            for _ in itertools.count()
        )

    def act(
        self, leaves: list[Any], noise: Floats | None, masks: Flags | None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The actions for the environments, and the raw ones."""
        (vector,) = leaves_to_arrays(self._inputs, leaves, len(leaves[0]))
        raw = self._chooser.choose(self._forward(self._normalize(vector), None), noise, masks)
        return self._chooser.for_env(raw), raw

    def in_core(
        self, observations: NDArray[Any], actions: NDArray[Any]
    ) -> Callable[[Floats | None], bytes] | None:
        """The same from one array into another, for the usual spaces. It returns the raw actions.

        NumPy's calls would cost as much as three cheap steps.
        """
        network, output, (only, *others) = self._network, self._output, self._inputs
        is_discrete = output.starts == [0] and not output.shape and actions.dtype == np.int64
        if (
            others
            or network.uses_masks
            or observations.dtype not in (np.float32, np.float64)
            or not (is_discrete or (output.kind == "gaussian" and actions.dtype == np.float32))
            or not suits_the_core(network.layers)
        ):
            return None
        mean, scale = network.normalization or (np.zeros(only.width), np.ones(only.width))
        bounds = np.zeros((2, output.width)) if is_discrete else output.bounds()
        numbers = [mean, scale, CLIP if network.normalization else np.inf, *bounds]
        return compiled.RowActor(network[:2], observations, actions, numbers).act  # type: ignore[no-any-return]
