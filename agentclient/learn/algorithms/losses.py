"""The two algorithms' objectives, as pure functions."""

from __future__ import annotations

import torch
from torch import Tensor


def standardize(values: Tensor) -> Tensor:
    """(x − mean) / std. A single value has no spread, and stays as it is."""
    if len(values) < 2:
        return values
    std, mean = torch.std_mean(values)
    return (values - mean) / (std + 1e-8)


def reinforce_loss(log_probs: Tensor, returns: Tensor, episodes: int) -> Tensor:
    """−Σ log π(a|s) Ĝ for each episode, averaged, where Ĝ is the standardised return."""
    return -(log_probs * standardize(returns)).sum() / episodes


def clipped_loss(
    log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip_range: float
) -> Tensor:
    """−mean(min(ρ Â, clip(ρ, 1 − ε, 1 + ε) Â)), where ρ = π / π_old (Schulman et al., 2017)."""
    advantages = standardize(advantages)
    ratios = (log_probs - old_log_probs).exp()
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratios * advantages, clipped * advantages).mean()
