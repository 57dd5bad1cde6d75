"""The gradient of `Ppo.losses` in closed form, for the usual small policy on a CPU.

Autograd takes more than twice as long for it. A test holds the two to the same numbers.
"""

from __future__ import annotations

import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentclient.learn.networks.heads import Gaussian
from agentclient.learn.networks.policy import Policy
from agentclient.learn.settings import Settings
from envserver.core import compiled
from envserver.link.kernel import kernel
from envserver.policy.mlp import Floats, Layers, NumpyMlp, is_small, suits_the_core


def has_closed_form(policy: Policy) -> bool:
    """Two MLPs on a CPU, for a Discrete or a Box of actions, without masks."""
    architecture, output = policy.architecture, policy.architecture.output
    unusual = policy.images or architecture.dropout or architecture.action_mask
    one_head = output.kind == "gaussian" or len(output.counts) == 1
    return policy.device.type == "cpu" and one_head and not unusual


def closed_form(
    policy: Policy, settings: Settings, samples: list[Floats], clip_range: float
) -> NumpyGradient:
    """For one update. On a second core, it works out the critic's part beside the actor's."""
    assert policy.critic is not None
    head, actor, critic = policy.head, policy.actor.views(), policy.critic.views()
    log_std = head.log_std.detach().numpy() if isinstance(head, Gaussian) else None
    objective = clip_range, settings.value_coef, settings.entropy_coef
    kind: type[NumpyGradient] = compiled.PpoGradient if suits_the_core(actor[0]) else NumpyGradient
    return kind(actor, critic, log_std, samples, objective, kernel.usable_cpus() > 1)


class NumpyGradient:
    """envserver/core/closed_form.h is its compiled form."""

    def __init__(
        self,
        actor: tuple[Layers, bool],
        critic: tuple[Layers, bool],
        log_std: Floats | None,
        samples: list[Floats],
        objective: tuple[float, float, float],
        side_by_side: bool,
    ) -> None:
        self._actor, self._critic = NumpyMlp(*actor), NumpyMlp(*critic)
        self._log_std, self._samples = log_std, samples
        self._clip_range, self._value_coef, self._entropy_coef = objective
        # Only a large layer lets go of the GIL for long enough.
        self._helper = ThreadPoolExecutor(1) if side_by_side and not is_small(actor[0]) else None

    def gradient(self, rows: NDArray[np.int64]) -> Floats:
        """Of all the policy's parameters as one vector, on this minibatch of the samples."""
        observations, *for_actor, returns = (each.take(rows, 0) for each in self._samples)
        of_critic = functools.partial(self._of_critic, observations, returns)
        finish = self._helper.submit(of_critic).result if self._helper else of_critic
        return np.concatenate([*self._of_actor(observations, *for_actor), finish()], axis=None)

    def _of_critic(self, observations: Floats, returns: Floats) -> Floats:
        with np.errstate(all="ignore"):  # The learner tells of a divergence.
            errors = self._critic.forward(observations, None) - returns[:, None]
            return self._critic.backward(2 * self._value_coef / len(returns) * errors)

    def _of_actor(
        self, observations: Floats, actions: Floats, old_log_probs: Floats, advantages: Floats
    ) -> list[Floats]:
        clip_range = self._clip_range
        count = len(actions)
        if count > 1:
            advantages = advantages - advantages.sum() / count
            advantages /= math.sqrt(advantages @ advantages / (count - 1)) + 1e-8

        def slopes(log_probs: Floats) -> Floats:
            """∂loss/∂log π is −ρ Â / n, or 0 where the clipped term is the smaller."""
            ratios = np.exp(log_probs - old_log_probs)
            free = np.where(advantages > 0, ratios <= 1 + clip_range, ratios >= 1 - clip_range)
            found: Floats = ratios * advantages * free / np.float32(-count)
            return found

        outputs = self._actor.forward(observations, None)
        if self._log_std is None:
            return [self._actor.backward(self._categorical(outputs, actions, slopes))]
        of_log_std, of_means = self._gaussian(outputs, self._log_std, actions, slopes)
        return [of_log_std, self._actor.backward(of_means)]

    def _categorical(self, outputs: Floats, actions: NDArray[Any], slopes: Any) -> Floats:
        """∂log π/∂logit = [chosen] − p, and ∂H/∂logit = −p (log p + H)."""
        logits = outputs.T.copy()  # NumPy is slow to reduce along a short last axis.
        logits -= logits.max(0)
        log_p = logits - np.log(np.exp(logits).sum(0))
        p, chosen = np.exp(log_p), np.arange(len(logits))[:, None] == actions.T
        gradient: Floats = (chosen - p) * slopes((log_p * chosen).sum(0))
        if self._entropy_coef:
            gradient += self._entropy_coef / len(outputs) * p * (log_p - (p * log_p).sum(0))
        return gradient.T

    def _gaussian(
        self, means: Floats, log_std: Floats, actions: Floats, slopes: Any
    ) -> tuple[Floats, Floats]:
        """With z = (a − μ) / σ: ∂log π/∂μ = z / σ, ∂log π/∂log σ = z² − 1, and ∂H/∂log σ = 1."""
        inverse_std = np.exp(-log_std)
        z = (actions - means) * inverse_std
        constant = log_std.sum() + len(log_std) * math.log(2 * math.pi) / 2
        each = slopes(-0.5 * np.einsum("ij,ij->i", z, z) - np.float32(constant))
        return each @ (z * z - 1) - self._entropy_coef, each[:, None] * z * inverse_std
