"""Proximal policy optimisation (Schulman et al., 2017)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from agentclient.learn.algorithms.closed_form import closed_form, has_closed_form
from agentclient.learn.algorithms.learner import Learner
from agentclient.learn.algorithms.losses import clipped_loss
from agentclient.learn.algorithms.returns import advantages
from agentclient.learn.collecting.collector import Collector
from agentclient.learn.collecting.rollout import Rollout
from agentclient.learn.networks.encoders import take_rows
from agentclient.learn.networks.heads import mask_logits
from envserver.policy.observations import CLIP

_IMAGES_AT_ONCE = 256


class Samples(NamedTuple):
    observations: list[Tensor]
    dropout: Tensor | None
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    masks: Tensor | None = None

    def pick(self, rows: Tensor) -> Samples:
        rows = rows.to(self.actions.device)
        others: list[Any] = [None if each is None else take_rows(each, rows) for each in self[1:]]
        return Samples([take_rows(each, rows) for each in self.observations], *others)

    def columns(self) -> list[NDArray[Any]]:
        """As `closed_form` takes them."""
        return [each.float().contiguous().numpy() for each in (self.observations[0], *self[2:6])]


class Losses(NamedTuple):
    total: Tensor
    policy: Tensor
    value: Tensor
    outputs: Tensor
    log_probs: Tensor


class Ppo(Learner):
    def collect(self, collector: Collector) -> Rollout:
        settings = self.settings
        total = min(settings.rollout_steps * settings.num_envs, settings.steps - collector.steps)
        if settings.first_ready:
            return collector.first_ready(total)
        return collector.steps_each(math.ceil(total / settings.num_envs))

    def update(self, rollout: Rollout, remaining: float) -> dict[str, float]:
        settings = self.settings
        clip_range = settings.clip_range * (remaining if settings.anneal_clip_range else 1)
        samples = self.samples(rollout)
        count = len(samples.actions)
        # Equal shares, because a few left over would make one noisy step of full size.
        minibatches = math.ceil(count / settings.minibatch_size)
        orders = [torch.randperm(count, generator=self.generator) for _ in range(settings.epochs)]
        rows = [each for order in orders for each in order.tensor_split(minibatches)]
        descend = self._descent(samples, clip_range)
        with np.errstate(all="ignore"):  # The caller tells of a divergence.
            for minibatch in rows[:-1]:
                descend(minibatch)
            statistics = self._statistics(samples.pick(rows[-1]), clip_range)
            descend(rows[-1])
        return statistics

    def _descent(self, samples: Samples, clip_range: float) -> Callable[[Tensor], None]:
        """What takes one step, given a minibatch's rows."""
        optimizer = self.optimizer
        if not has_closed_form(self.policy):
            return lambda rows: optimizer.descend(self.losses(samples.pick(rows), clip_range).total)
        gradient = closed_form(self.policy, self.settings, samples.columns(), clip_range).gradient
        return lambda rows: optimizer.step(torch.from_numpy(gradient(rows.numpy())))

    @torch.no_grad()
    def _statistics(self, samples: Samples, clip_range: float) -> dict[str, float]:
        losses = self.losses(samples, clip_range)
        shifts = losses.log_probs - samples.log_probs
        changes = shifts.expm1()
        return {
            "policy_loss": losses.policy.item(),
            "value_loss": losses.value.item(),
            "entropy": self.policy.head.entropy(losses.outputs).mean().item(),
            "approx_kl": (changes - shifts).mean().item(),
            "clip_fraction": (changes.abs() > clip_range).float().mean().item(),
        }

    def losses(self, samples: Samples, clip_range: float) -> Losses:
        policy, settings = self.policy, self.settings
        features = policy.features(samples.observations)
        outputs = mask_logits(policy.actor.forward(features, samples.dropout), samples.masks)
        log_probs = policy.head.score(outputs, samples.actions)
        policy_loss = clipped_loss(log_probs, samples.log_probs, samples.advantages, clip_range)
        value_loss = functional.mse_loss(policy.values(features), samples.returns)
        total = policy_loss.add(value_loss, alpha=settings.value_coef)
        if settings.entropy_coef:
            total = total.sub(policy.head.entropy(outputs).mean(), alpha=settings.entropy_coef)
        return Losses(total, policy_loss, value_loss, outputs, log_probs)

    @torch.no_grad()
    def samples(self, rollout: Rollout) -> Samples:
        """Values and log-probabilities are computed here in one batch, and not while acting."""
        policy, settings = self.policy, self.settings
        assert policy.critic is not None
        observed = policy.prepare(rollout.observations)
        features = self._features(observed, rollout.features)
        all_values = policy.critic.infer(features).squeeze(1).double().numpy(force=True)
        values = all_values[rollout.at]
        estimates = advantages(
            self.rewards(rollout),
            values,
            all_values[rollout.next_at],
            rollout.terminated,
            rollout.cut,
            settings.gamma,
            settings.gae_lambda,
        )
        at = torch.from_numpy(rollout.at).to(policy.device)
        outputs = policy.actor.infer(take_rows(features, at), rollout.dropout)
        return Samples(
            [take_rows(each, at) for each in observed],
            rollout.dropout,
            rollout.actions,
            policy.head.score(mask_logits(outputs, rollout.masks), rollout.actions),
            self.tensor(estimates),
            self.tensor(estimates + values),
            rollout.masks,
        )

    def _features(self, observed: list[Tensor], known: Tensor | None) -> Tensor:
        if known is None:
            return self.policy.features(observed)
        rest = (torch.split(each[len(known) :], _IMAGES_AT_ONCE) for each in observed)
        return torch.cat([known, *map(self.policy.features, zip(*rest, strict=True))])

    def rewards(self, rollout: Rollout) -> NDArray[np.float64]:
        """Divided by the spread of the discounted return so far, so that values are of order 1."""
        rewards = super().rewards(rollout)
        if not self.settings.normalize_rewards:
            return rewards
        so_far, gamma = self.discounted_returns, self.settings.gamma
        seen = []
        for env, reward, ended in zip(
            rollout.envs.tolist(), rewards.tolist(), rollout.ended.tolist(), strict=True
        ):
            seen.append(gamma * so_far[env] + reward)
            so_far[env] = 0.0 if ended else seen[-1]
        moments = self.policy.return_moments
        moments.update(torch.from_numpy(np.array(seen)[:, None]))
        return np.clip(rewards * moments.inverse_std().item(), -CLIP, CLIP)
