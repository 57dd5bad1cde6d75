"""Who chooses a game's actions: chance, the keyboard, or a run's policy."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import agentclient
from envviewer.game import Game
from envviewer.runs import Runs

RANDOM, KEYBOARD = "random", "keyboard"
_RUN = "run:"


@dataclass(frozen=True)
class Actor:
    name: str  # RANDOM, KEYBOARD, or "run:" and a run's name.
    policy: Any = None
    trained_on: str = ""

    def action(self, game: Game, keys: list[str]) -> Any:
        """None if it waits for a key."""
        if self.name == KEYBOARD:
            return game.keyboard.action(keys)
        if self.name == RANDOM:
            return game.env.action_space.sample()
        return self.policy.predict(game.episode.observation)

    def check_fit(self, game: Game) -> None:
        if self.policy is not None:
            from agentclient.learn.inference.trained_policy import (
                check_fit,  # Only a policy needs torch.
            )

            check_fit(self.policy, game.env.observation_space, game.env.action_space)
        elif self.name == KEYBOARD and not game.keyboard.meanings:
            raise ValueError("no keys fit this kind of action")

    def caution(self, env: str) -> str:
        if self.trained_on in ("", env):
            return ""
        return f"This policy was trained on {self.trained_on}, and not on {env}."


def load_actor(name: str, runs: Runs | None) -> Future[Actor]:
    """The first policy imports torch, which takes seconds, so policies load in a thread."""
    loaded: Future[Actor] = Future()

    def load() -> None:
        try:
            if runs is None or not name.startswith(_RUN):
                raise ValueError(f"there is no actor {name}")
            run = name.removeprefix(_RUN)
            policy = agentclient.load(runs.policy(run))
            loaded.set_result(Actor(name, policy, runs.results(run).env))
        except Exception as error:
            loaded.set_exception(error)

    if name in (RANDOM, KEYBOARD):
        loaded.set_result(Actor(name))
    else:
        threading.Thread(target=load, daemon=True).start()
    return loaded
