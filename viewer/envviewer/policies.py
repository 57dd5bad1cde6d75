"""A run's policy in a game, acting as it does in an evaluation. Only this file needs torch."""

from __future__ import annotations

from typing import Any

from agentclient import RunError
from agentclient.learn.collecting import masks
from agentclient.learn.inference.trained_policy import TrainedPolicy, check_fit, read_policy
from envviewer.game import Game
from envviewer.runs import Runs


class RunPolicy:
    def __init__(self, runs: Runs, name: str) -> None:
        self._name = name
        self._policy = read_policy(runs.policy(name), best=False)
        self._actor = TrainedPolicy(self._policy, as_in_workers=True)
        run = runs.results(name)
        self.trained_on = run.env
        self._deterministic = run.settings.get("eval_deterministic") != "false"

    def check_fit(self, game: Game) -> None:
        try:
            check_fit(self._actor, game.env.observation_space, game.env.action_space)
        except RunError:
            if self.trained_on in ("", game.name):
                why = f"{self._name} was trained on other observations or actions than"
            else:
                why = f"{self._name} was trained on {self.trained_on}, whose observations or "
                why += "actions are not"
            raise RunError(f"the run {why} those of {game.name}") from None

    def action(self, game: Game) -> Any:
        architecture, episode, call = self._policy.architecture, game.episode, game.env.call
        mask = None
        if architecture.action_mask:
            source = masks.require_source(architecture, episode.info, call)
            mask = masks.single_mask(architecture, source, episode.observation, episode.info, call)
        return self._actor.predict(episode.observation, self._deterministic, mask)
