"""REINFORCE (Williams, 1992): one episode from each environment, then one gradient step."""

from __future__ import annotations

import numpy as np
import torch

from agentclient.errors import RunError
from agentclient.learn.algorithms.learner import Learner
from agentclient.learn.algorithms.losses import reinforce_loss
from agentclient.learn.algorithms.returns import discounted_returns
from agentclient.learn.collecting.collector import Collector
from agentclient.learn.collecting.rollout import Rollout
from agentclient.learn.networks.heads import mask_logits

_MOST_STEPS_EACH = 30_000


class Reinforce(Learner):
    def collect(self, collector: Collector) -> Rollout:
        settings = self.settings
        most = _MOST_STEPS_EACH * settings.num_envs
        rollout = collector.episodes(
            min(most, settings.steps - collector.steps), settings.first_ready
        )
        if len(rollout.ended) >= most and not rollout.ended.any():
            raise RunError(
                f"REINFORCE learns from whole episodes, and none has ended in {_MOST_STEPS_EACH} "
                "steps. Give the environment a time limit, or use PPO"
            )
        return rollout

    def update(self, rollout: Rollout, remaining: float) -> dict[str, float]:
        policy, settings = self.policy, self.settings
        # An episode that a failure or the end of the run cut short has no true returns.
        whole = discounted_returns(rollout.ended.astype(np.float64), rollout.cut, 1.0) > 0
        episodes = int(rollout.ended.sum())
        if not episodes:
            return {}
        returns = discounted_returns(self.rewards(rollout), rollout.cut, settings.gamma)[whole]
        observations = policy.prepare([each[rollout.at[whole]] for each in rollout.observations])
        kept = torch.from_numpy(whole)
        dropout = None if rollout.dropout is None else rollout.dropout[kept]
        outputs = policy.actor.forward(policy.features(observations), dropout)
        outputs = mask_logits(outputs, None if rollout.masks is None else rollout.masks[kept])
        loss = reinforce_loss(
            policy.head.score(outputs, rollout.actions[kept]), self.tensor(returns), episodes
        )
        entropy = policy.head.entropy(outputs)
        self.optimizer.descend(loss - settings.entropy_coef * entropy.sum() / episodes)
        return {"policy_loss": loss.item(), "entropy": entropy.mean().item()}
