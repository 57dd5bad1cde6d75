"""What the collector saw, sorted into one trajectory for each environment."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from envserver.policy.masks import Flags
from envserver.policy.observations import Arrays

Indices = NDArray[np.int64]


class Rollout(NamedTuple):
    """Transitions, one environment's after another's. There are no reset steps among them."""

    observations: Arrays  # Everything observed, in no useful order. The next two point into it.
    at: Indices
    next_at: Indices
    envs: Indices
    actions: Tensor
    dropout: Tensor | None
    rewards: NDArray[np.float64]
    terminated: Flags
    ended: Flags  # Terminated or truncated.
    cut: Flags  # The next transition does not follow on from this one.
    masks: Tensor | None  # Of the actions that were allowed.
    features: Tensor | None  # Of the first observations, where acting has left them.


class Sent(NamedTuple):
    envs: Indices
    observations: Arrays
    actions: NDArray[Any]
    dropout: Tensor | None
    masks: Flags | None


class Received(NamedTuple):
    envs: Indices
    rewards: NDArray[np.float64]
    terminated: Flags
    ended: Flags
    real: Flags  # False for a reset step, and for a step that a failed worker never took.
    final_at: Indices  # Which of `Record.finals` holds the true next observation, or -1.


@dataclass
class Record:
    """Batches as they happened. An environment's n-th result answers its n-th action."""

    sent: list[Sent] = field(default_factory=list)
    received: list[Received] = field(default_factory=list)
    finals: list[Arrays] = field(default_factory=list)
    features: list[Tensor] = field(default_factory=list)

    def sort(self, latest: Arrays, device: torch.device) -> Rollout:
        """`latest` has every environment's present observation."""
        at = np.argsort(np.concatenate([each.envs for each in self.sent]), kind="stable")
        results: list[Any] = [np.concatenate(column) for column in zip(*self.received, strict=True)]
        order = np.argsort(results[0], kind="stable")
        envs, rewards, terminated, ended, real, final_at = (column[order] for column in results)

        batches = [*(each.observations for each in self.sent), latest, *self.finals]
        observations = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
        last_of_env = np.append(envs[1:] != envs[:-1], True)
        next_at = np.where(last_of_env, len(at) + envs, np.roll(at, -1))
        next_at = np.where(final_at < 0, next_at, len(at) + len(latest[0]) + final_at)
        cut = ended | last_of_env | ~np.roll(real, -1)

        kept = torch.from_numpy(at[real])
        dropout = [each.dropout for each in self.sent if each.dropout is not None]
        masks = [each.masks for each in self.sent if each.masks is not None]
        return Rollout(
            observations,
            at[real],
            next_at[real],
            envs[real],
            torch.from_numpy(np.concatenate([each.actions for each in self.sent]))[kept].to(device),
            torch.cat(dropout)[kept] if dropout else None,
            rewards[real],
            terminated[real],
            ended[real],
            cut[real],
            torch.from_numpy(np.concatenate(masks))[kept].to(device) if masks else None,
            torch.cat(self.features) if self.features else None,
        )
