"""From a network's outputs to actions.

Noise is drawn ahead, because a call of a generator costs as much as a small network does. A raw
action, which a learner keeps, has one column for each element of the action.
"""

from __future__ import annotations

import abc
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver.policy.masks import Flags
from envserver.policy.mlp import Floats
from envserver.policy.spaces import Output

_FORBIDDEN = np.float32(-np.inf)


class Chooser(abc.ABC):
    raw_dtype: type = np.float32

    def __init__(self, output: Output) -> None:
        self._width = output.width
        self._shape = (-1, *output.shape)
        self._dtype = np.dtype(output.dtype)

    @abc.abstractmethod
    def noise(self, count: int, generator: np.random.Generator) -> Floats:
        """Its rows are the same, however many are drawn at a time."""

    @abc.abstractmethod
    def choose(self, outputs: Floats, noise: Floats | None, masks: Flags | None) -> NDArray[Any]:
        """Raw actions: a sample, or without noise the likeliest."""

    def for_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Raw actions as members of the action space."""
        return actions.reshape(self._shape).astype(self._dtype, copy=False)


class Categorical(Chooser):
    """Independent choices: Discrete has one, and MultiDiscrete several."""

    raw_dtype = np.int64

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._splits = list(itertools.accumulate(output.counts))[:-1]
        self._starts = np.array(output.starts) if any(output.starts) else None

    def noise(self, count: int, generator: np.random.Generator) -> Floats:
        """The largest of the logits with Gumbel noise is a sample from their softmax."""
        return generator.gumbel(size=(count, self._width)).astype(np.float32)

    def choose(self, outputs: Floats, noise: Floats | None, masks: Flags | None) -> NDArray[Any]:
        logits = outputs if noise is None else outputs + noise
        if masks is not None:
            logits = np.where(masks, logits, _FORBIDDEN)
        if not self._splits:
            choices: NDArray[Any] = logits.argmax(1)[:, None]
            return choices
        return np.stack([each.argmax(1) for each in np.split(logits, self._splits, 1)], 1)

    def for_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        return super().for_env(actions if self._starts is None else actions + self._starts)


class Bernoulli(Chooser):
    def noise(self, count: int, generator: np.random.Generator) -> Floats:
        """A logit exceeds logistic noise with the probability of its sigmoid."""
        return generator.logistic(size=(count, self._width)).astype(np.float32)

    def choose(self, outputs: Floats, noise: Floats | None, masks: Flags | None) -> NDArray[Any]:
        return (outputs > (0 if noise is None else noise)).astype(np.float32)


class Gaussian(Chooser):
    """The outputs are the means."""

    def __init__(self, output: Output, spread: Floats) -> None:
        super().__init__(output)
        self._spread = spread
        self._low, self._high = output.bounds()

    def noise(self, count: int, generator: np.random.Generator) -> Floats:
        return generator.standard_normal((count, self._width), np.float32) * self._spread

    def choose(self, outputs: Floats, noise: Floats | None, masks: Flags | None) -> NDArray[Any]:
        return outputs if noise is None else outputs + noise

    def for_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Only the environment's copy is clipped: the log-probability is that of the raw action."""
        return super().for_env(np.minimum(np.maximum(actions, self._low), self._high))


def make_chooser(output: Output, spread: Floats | None) -> Chooser:
    """`spread` has the standard deviations of a Gaussian, and is None for any other output."""
    if spread is not None:
        return Gaussian(output, spread)
    return Categorical(output) if output.counts else Bernoulli(output)


def noise_stream(seed: int, env: int) -> np.random.Generator:
    """Each environment has its own, so that its neighbours and its worker change nothing."""
    return np.random.default_rng([seed, env])
