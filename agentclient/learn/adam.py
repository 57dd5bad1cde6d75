"""Adam (Kingma and Ba, 2015) with gradient clipping, on all parameters as one vector.

torch.optim and `clip_grad_norm_` take as long as the rest of a small network's update together.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_BETA1, _BETA2 = 0.9, 0.999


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
        self._steps = torch.zeros(())
        self._arrays = [*map(_quickest, (vector, self._mean, self._square, self._steps))]

    def descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._parameters)
        self.step(_quickest(torch.cat([each.flatten() for each in gradients])))

    def step(self, gradient: Any) -> None:
        """`gradient` is one vector: NumPy's on the CPU, and torch's elsewhere."""
        vector, mean, square, steps = self._arrays
        if self._max_grad_norm:
            gradient /= max(1, (float(gradient @ gradient) ** 0.5 + 1e-6) / self._max_grad_norm)
        steps += 1
        mean += (1 - _BETA1) * (gradient - mean)
        square += (1 - _BETA2) * (gradient * gradient - square)
        spread = (square / (1 - _BETA2 ** int(steps))) ** 0.5 + self._epsilon
        vector -= self.learning_rate / (1 - _BETA1 ** int(steps)) * mean / spread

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


def _quickest(tensor: Tensor) -> Any:
    """The same memory. NumPy's operators cost a tenth of torch's."""
    return tensor.numpy() if tensor.is_cpu else tensor
