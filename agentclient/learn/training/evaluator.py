"""A training's evaluations. They have a session and a generator of their own, so they leave the
training as it would have been."""

from __future__ import annotations

from typing import Any

from agentclient.errors import RemoteError
from agentclient.learn.collecting.infos import InfoReader
from agentclient.learn.collecting.stopping import Stop
from agentclient.learn.inference.evaluation import EvaluatedEnv, evaluate
from agentclient.learn.networks.policy import Policy
from agentclient.learn.settings import Settings
from agentclient.target import Target
from agentclient.vector_env import OnFailure


class Evaluator:
    """All its evaluations play the same seeds, so that their scores can be compared."""

    def __init__(self, target: Target, settings: Settings, seed: int) -> None:
        self._target = target
        self._settings = settings
        self._seed = seed
        self.info_reader = InfoReader(settings.log_info)  # Training shares it, to warn only once.
        # If the server has no room for a second session, the user hears of it before training.
        self._env = EvaluatedEnv(target) if settings.eval_every else None

    def evaluate(self, policy: Policy, stop: Stop, on_failure: OnFailure) -> dict[str, Any]:
        self._env = env = self._env or EvaluatedEnv(self._target)
        episodes, deterministic = self._settings.eval_episodes, self._settings.eval_deterministic
        try:
            return evaluate(
                env, policy, episodes, self._seed, deterministic, self.info_reader, stop, on_failure
            )
        except RemoteError:
            self.close()  # The next one starts afresh.
            raise

    def close(self) -> None:
        if self._env:
            self._env.close()
