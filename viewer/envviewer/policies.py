"""A run's policy in a game, acting as it does in an evaluation. Only this file needs torch."""

from __future__ import annotations

from typing import Any

from agentclient import RunError
from agentclient.learn.inference.acting import EpisodeActor
from agentclient.learn.inference.trained_policy import check_fit, read_policy
from envviewer.game import Episode, Game
from envviewer.runs import Runs


class RunPolicy:
    def __init__(self, runs: Runs, name: str) -> None:
        self._name = name
        policy, run = read_policy(runs.policy(name), best=False), runs.results(name)
        self._actor = EpisodeActor(policy, run.settings.get("eval_deterministic") != "false")
        self._episode: Episode | None = None
        self.trained_on = run.env

    def check_fit(self, game: Game) -> None:
        try:
            check_fit(self._actor.trained, game.env.observation_space, game.env.action_space)
        except RunError:
            if self.trained_on in ("", game.name):
                why = f"{self._name} was trained on other observations or actions than"
            else:
                why = f"{self._name} was trained on {self.trained_on}, whose observations or "
                why += "actions are not"
            raise RunError(f"the run {why} those of {game.name}") from None

    def action(self, game: Game) -> Any:
        if (episode := game.episode) is not self._episode:
            self._actor.begin(episode.seed or 0, episode.info, game.env.call)
            self._episode = episode
        return self._actor.act(episode.observation, episode.info)
