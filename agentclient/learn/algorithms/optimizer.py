"""torch's fused Adam, with gradient clipping, on all parameters as one vector.

It calls the functional form, because the class `torch.optim.Adam` imports torch's compiler, which
takes half as long as a whole training on CartPole.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """The parameters become views of its vector."""

    def __init__(
        self, named: Iterable[tuple[str, Tensor]], epsilon: float, max_grad_norm: float
    ) -> None:
        self.learning_rate = 0.0
        self._named = dict(named)
        self._parameters = list(self._named.values())
        self._epsilon = epsilon
        self._max_grad_norm = max_grad_norm
        vector = torch.nn.utils.parameters_to_vector(self._parameters).detach()
        torch.nn.utils.vector_to_parameters(vector, self._parameters)
        self._mean, self._square = torch.zeros_like(vector), torch.zeros_like(vector)
        self._steps = vector.new_zeros(())
        self._vector = vector

    def descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._parameters)
        self.step(torch.cat([each.flatten() for each in gradients]))

    def step(self, gradient: Tensor) -> None:
        norm = math.sqrt(gradient.dot(gradient)) + 1e-6
        if 0 < self._max_grad_norm < norm:
            gradient *= self._max_grad_norm / norm
        adam(
            params=[self._vector],
            grads=[gradient],
            exp_avgs=[self._mean],
            exp_avg_sqs=[self._square],
            max_exp_avg_sqs=[],
            state_steps=[self._steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=0,
            eps=self._epsilon,
            maximize=False,
        )

    def is_finite(self) -> bool:
        """A sum is finite only if all its terms are."""
        return math.isfinite(self._vector.sum()) and math.isfinite(self._square.sum())

    def state(self) -> dict[str, Tensor]:
        """Views, by torch's names, to save or to copy into."""
        sizes = [each.numel() for each in self._parameters]
        state = {f"{name}.step": self._steps for name in self._named}
        for part, vector in (("exp_avg", self._mean), ("exp_avg_sq", self._square)):
            for (name, like), piece in zip(
                self._named.items(), torch.split(vector, sizes), strict=True
            ):
                state[f"{name}.{part}"] = piece.view_as(like)
        return state
