"""Action distributions, as pure functions of the actor's outputs.

Sampling is NumPy, with noise drawn ahead: torch.distributions costs more than a small network does.
A raw action, which the rollout keeps, has one column for each element of the action.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from agentclient.learn.networks.architecture import Output
from agentclient.learn.networks.mlp import Floats

_TINY = torch.finfo(torch.float32).tiny

# The logit of an action that a mask forbids. Its probability is exactly 0, and unlike with −∞, so
# is its share of the entropy.
_FORBIDDEN = -1e8


def mask_logits(outputs: Tensor, masks: Tensor | None) -> Tensor:
    """For `score` and `entropy`."""
    return outputs if masks is None else outputs.where(masks, _FORBIDDEN)


def mask_choices(outputs: Floats, masks: NDArray[np.bool_] | None) -> Floats:
    """For `choose`."""
    return outputs if masks is None else np.where(masks, outputs, np.float32(-np.inf))


class Head(nn.Module):
    def __init__(self, output: Output) -> None:
        super().__init__()
        self.width = sum(output.counts) or math.prod(output.shape)  # Of the actor's outputs.
        self._shape = (-1, *output.shape)
        self._dtype = np.dtype(output.dtype)

    def noise(self, count: int, generator: torch.Generator) -> Floats:
        """For `choose`, until the next update."""
        raise NotImplementedError

    def choose(self, outputs: Floats, noise: Floats | None) -> NDArray[Any]:
        """A sample, or without noise the likeliest action."""
        raise NotImplementedError

    def score(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """The log-probability of each action."""
        raise NotImplementedError

    def entropy(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def for_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Raw actions as members of the action space."""
        return actions.reshape(self._shape).astype(self._dtype, copy=False)


class Categorical(Head):
    """Independent choices: Discrete has one, and MultiDiscrete several."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._counts = output.counts
        self._splits = list(itertools.accumulate(output.counts))[:-1]
        self._starts = np.array(output.starts) if any(output.starts) else None

    def noise(self, count: int, generator: torch.Generator) -> Floats:
        """Gumbel noise: the largest of the noisy logits is a sample from their softmax."""
        uniform = torch.rand(count, self.width, generator=generator).clamp_(min=_TINY)
        return (-(-uniform.log()).log()).numpy()

    def choose(self, outputs: Floats, noise: Floats | None) -> NDArray[Any]:
        logits = outputs if noise is None else outputs + noise
        if len(self._counts) == 1:
            choices: NDArray[Any] = logits.argmax(1, keepdims=True)
            return choices
        return np.stack([each.argmax(1) for each in np.split(logits, self._splits, 1)], 1)

    def score(self, outputs: Tensor, actions: Tensor) -> Tensor:
        offsets = actions.new_tensor([0, *self._splits])
        return self._log_probabilities(outputs).gather(1, actions + offsets).sum(1)

    def entropy(self, outputs: Tensor) -> Tensor:
        log_probabilities = self._log_probabilities(outputs)
        return -(log_probabilities.exp() * log_probabilities).sum(1)

    def _log_probabilities(self, outputs: Tensor) -> Tensor:
        return torch.cat(
            [each.log_softmax(1) for each in outputs.split_with_sizes(self._counts, 1)], 1
        )

    def for_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        return super().for_env(actions if self._starts is None else actions + self._starts)


class Bernoulli(Head):
    def noise(self, count: int, generator: torch.Generator) -> Floats:
        """Logistic noise: a logit exceeds it with the probability of its sigmoid."""
        return torch.rand(count, self.width, generator=generator).logit().numpy()

    def choose(self, outputs: Floats, noise: Floats | None) -> NDArray[Any]:
        return (outputs > (0 if noise is None else noise)).astype(np.float32)

    def score(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return (actions * outputs - functional.softplus(outputs)).sum(1)

    def entropy(self, outputs: Tensor) -> Tensor:
        return (functional.softplus(outputs) - outputs.sigmoid() * outputs).sum(1)


class Gaussian(Head):
    """The outputs are the means. The spread is learnt, and the same in every state."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self.log_std = nn.Parameter(torch.zeros(self.width))
        self._low = np.array([-np.inf if each is None else each for each in output.low])
        self._high = np.array([np.inf if each is None else each for each in output.high])

    def noise(self, count: int, generator: torch.Generator) -> Floats:
        spread = self.log_std.detach().exp().cpu()
        return (torch.randn(count, self.width, generator=generator) * spread).numpy()

    def choose(self, outputs: Floats, noise: Floats | None) -> NDArray[Any]:
        return outputs if noise is None else outputs + noise

    def score(self, outputs: Tensor, actions: Tensor) -> Tensor:
        deviations = (actions - outputs) * (-self.log_std).exp()
        constant = self.log_std.sum() + self.width * math.log(2 * math.pi) / 2
        return -0.5 * deviations.square().sum(1) - constant

    def entropy(self, outputs: Tensor) -> Tensor:
        each = self.log_std.sum() + self.width * math.log(2 * math.pi * math.e) / 2
        return each.expand(len(outputs))

    def for_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Only the environment's copy is clipped: the log-probability is that of the raw action."""
        return super().for_env(np.minimum(np.maximum(actions, self._low), self._high))


def make_head(output: Output) -> Head:
    return {"categorical": Categorical, "bernoulli": Bernoulli, "gaussian": Gaussian}[output.kind](
        output
    )
