"""Action distributions, as pure functions of the actor's outputs. A Chooser samples from them."""

from __future__ import annotations

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from envserver.policy.choosers import Chooser, make_chooser
from envserver.policy.mlp import Floats
from envserver.policy.spaces import Output

# The logit of an action that a mask forbids. Its probability is exactly 0, and unlike with −∞, so
# is its share of the entropy.
_FORBIDDEN = -1e8


def mask_logits(outputs: Tensor, masks: Tensor | None) -> Tensor:
    """For `score` and `entropy`."""
    return outputs if masks is None else outputs.where(masks, _FORBIDDEN)


class Head(nn.Module):
    def __init__(self, output: Output) -> None:
        super().__init__()
        self.width = output.width
        self._output = output

    def spread(self) -> Floats | None:
        return None

    def chooser(self) -> Chooser:
        """It is good until the next update."""
        return make_chooser(self._output, self.spread())

    def score(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """The log-probability of each raw action."""
        raise NotImplementedError

    def entropy(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError


class Categorical(Head):
    def score(self, outputs: Tensor, actions: Tensor) -> Tensor:
        offsets = actions.new_tensor([*itertools.accumulate(self._output.counts[:-1], initial=0)])
        return self._log_probabilities(outputs).gather(1, actions + offsets).sum(1)

    def entropy(self, outputs: Tensor) -> Tensor:
        log_probabilities = self._log_probabilities(outputs)
        return -(log_probabilities.exp() * log_probabilities).sum(1)

    def _log_probabilities(self, outputs: Tensor) -> Tensor:
        elements = outputs.split_with_sizes(self._output.counts, 1)
        return torch.cat([each.log_softmax(1) for each in elements], 1)


class Bernoulli(Head):
    def score(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return (actions * outputs - functional.softplus(outputs)).sum(1)

    def entropy(self, outputs: Tensor) -> Tensor:
        return (functional.softplus(outputs) - outputs.sigmoid() * outputs).sum(1)


class Gaussian(Head):
    """The outputs are the means. The spread is learnt, and the same in every state."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self.log_std = nn.Parameter(torch.zeros(self.width))

    def spread(self) -> Floats:
        return self.log_std.exp().numpy(force=True)

    def score(self, outputs: Tensor, actions: Tensor) -> Tensor:
        deviations = (actions - outputs) * (-self.log_std).exp()
        constant = self.log_std.sum() + self.width * math.log(2 * math.pi) / 2
        return -0.5 * deviations.square().sum(1) - constant

    def entropy(self, outputs: Tensor) -> Tensor:
        each = self.log_std.sum() + self.width * math.log(2 * math.pi * math.e) / 2
        return each.expand(len(outputs))


def make_head(output: Output) -> Head:
    return {"categorical": Categorical, "bernoulli": Bernoulli, "gaussian": Gaussian}[output.kind](
        output
    )
