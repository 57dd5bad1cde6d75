"""A training's evaluations. They have a session and a generator of their own, so they leave the
training as it would have been."""

from __future__ import annotations

from typing import Any

from agentclient.evaluating.evaluator import Evaluator
from agentclient.evaluating.ledger import Ledger
from agentclient.infos import InfoReader
from agentclient.learn.collecting.stopping import Stop
from agentclient.learn.inference.evaluation import summarize
from agentclient.learn.inference.trained_policy import TrainedPolicy
from agentclient.learn.networks.policy import Policy
from agentclient.learn.settings import Settings
from agentclient.target import Target
from agentclient.vector_env import OnFailure


class RunEvaluator(Evaluator):
    """All its evaluations play the same seeds, so that their scores can be compared."""

    def __init__(self, target: Target, settings: Settings, seed: int) -> None:
        super().__init__(target, num_envs=1)
        self._seeds = range(seed, seed + settings.eval_episodes)
        self._deterministic = settings.eval_deterministic
        self.info_reader = InfoReader(settings.log_info)  # Training shares it, to warn only once.
        if settings.eval_every:  # If the server has no room for it, the user hears of that now.
            self.open()

    def evaluate(self, policy: Policy, stop: Stop, on_failure: OnFailure) -> dict[str, Any]:
        ledger = Ledger(self._seeds, self.info_reader, False, may_fail=on_failure != "raise")
        with stop.at_any_moment():
            self.play(TrainedPolicy(policy), ledger, self._deterministic)
        return summarize(ledger.close())
