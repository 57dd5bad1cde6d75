"""A running mean and variance that are saved with the model."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class Moments(nn.Module):
    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(width, dtype=torch.float64))
        self.register_buffer("count", torch.zeros(1, dtype=torch.float64))

    def update(self, rows: Tensor) -> None:
        """Merge in a batch, by the parallel formula of Chan et al."""
        variance, mean = torch.var_mean(rows.to(self.mean), 0, correction=0)
        share = len(rows) / (self.count + len(rows))
        gap = mean - self.mean
        self.variance.lerp_(variance, share).add_(gap.square() * share * (1 - share))
        self.mean.add_(gap * share)
        self.count.add_(len(rows))

    def inverse_std(self) -> Tensor:
        return (self.variance + 1e-8).rsqrt()
