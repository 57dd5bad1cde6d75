"""A training's evaluations. They have a session and a generator of their own, so they leave the
training as it would have been."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

from agentclient.errors import RemoteError
from agentclient.learn.collecting.infos import InfoReader
from agentclient.learn.inference.evaluation import Env, evaluate, open_env
from agentclient.learn.networks.policy import Policy
from agentclient.learn.settings import Settings
from agentclient.target import Target


class Evaluator:
    """All its evaluations play the same seeds, so that their scores can be compared."""

    def __init__(self, target: Target, settings: Settings, seed: int) -> None:
        self._target = target
        self._settings = settings
        self._seed = seed
        self.info_reader = InfoReader(settings.log_info)  # Training shares it, to warn only once.
        # If the server has no room for a second session, the user hears of it before training.
        self._env: Env | None = open_env(target) if settings.eval_every else None

    def evaluate(self, policy: Policy, stop: threading.Event | None) -> dict[str, Any]:
        settings = self._settings
        self._env = env = self._env or open_env(self._target)
        episodes, deterministic = settings.eval_episodes, settings.eval_deterministic
        try:
            return evaluate(
                env, policy, episodes, self._seed, deterministic, self.info_reader, stop
            )
        except RemoteError:
            self.close()  # The next one starts afresh.
            raise

    def close(self) -> None:
        env, self._env = self._env, None
        with contextlib.suppress(RemoteError):
            if env:
                env.close()
