"""Who chooses a game's actions: chance, the keyboard, a run's policy, or a recording."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentclient import Recording
from envviewer.game import Game
from envviewer.playback import Playback
from envviewer.runs import Runs

if TYPE_CHECKING:
    from envviewer.policies import RunPolicy

RANDOM, KEYBOARD = "random", "keyboard"
_RUN, RECORDING = "run:", "recording:"


@dataclass(frozen=True)
class Actor:
    name: str  # RANDOM, KEYBOARD, "run:" and a run's name, or "recording:" and a file's.
    policy: RunPolicy | None = None
    playback: Playback | None = None

    def action(self, game: Game, keys: list[str]) -> Any:
        """None if it waits for a key."""
        if self.policy:
            return self.policy.action(game)
        if self.name == KEYBOARD:
            return game.keyboard.action(keys)
        return game.env.action_space.sample()

    def check_fit(self, game: Game) -> None:
        if self.policy:
            self.policy.check_fit(game)
        elif self.name == KEYBOARD and not game.keyboard.meanings:
            raise ValueError("no keys fit this kind of action")

    def caution(self, env: str) -> str:
        if self.policy and self.policy.trained_on not in ("", env):
            return f"This policy was trained on {self.policy.trained_on}, and not on {env}."
        if self.playback and self.playback.recording.env != env:
            return f"This recording was made of {self.playback.recording.env}, and not of {env}."
        return ""


def load_actor(name: str, runs: Runs | None) -> Future[Actor]:
    """The first policy imports torch, which takes seconds, so files load in a thread."""
    loaded: Future[Actor] = Future()

    def load() -> None:
        try:
            loaded.set_result(_read_actor(name, runs))
        except Exception as error:
            loaded.set_exception(error)

    if name in (RANDOM, KEYBOARD):
        loaded.set_result(Actor(name))
    else:
        threading.Thread(target=load, daemon=True).start()
    return loaded


def _read_actor(name: str, runs: Runs | None) -> Actor:
    if runs and name.startswith(RECORDING):
        recording = Recording.load(runs.recording(name.removeprefix(RECORDING)))
        return Actor(name, playback=Playback(recording))
    if runs and name.startswith(_RUN):
        from envviewer.policies import RunPolicy

        return Actor(name, RunPolicy(runs, name.removeprefix(_RUN)))
    raise ValueError(f"there is no actor {name}")
