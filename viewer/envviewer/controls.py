"""What a player has chosen. It belongs to no session, and so outlasts the loss of any."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from envviewer.actors import KEYBOARD, RANDOM, Actor, load_actor
from envviewer.game import Game
from envviewer.runs import Runs

_LOADING_SECONDS = 60


class Controls:
    def __init__(self, runs: Runs | None, on_loaded: Callable[[], None]) -> None:
        self.paused = False
        self.speed = 1.0
        self.actor = Actor(RANDOM)
        self._former = self.actor
        self._runs = runs
        self._on_loaded = on_loaded
        self._chosen: tuple[str, Future[Actor]] | None = None  # Until it takes over or is refused.
        self._held: list[str] = []
        self._tapped: list[str] = []  # Since the last step, so that no brief press is lost.

    @property
    def changing_actor(self) -> bool:
        return self._chosen is not None

    def choose_actor(self, name: str) -> None:
        self._chosen = name, load_actor(name, self._runs)
        self._chosen[1].add_done_callback(lambda _: self._on_loaded())

    def await_loading(self) -> None:
        if self._chosen:
            wait([self._chosen[1]], _LOADING_SECONDS)

    def hand_over(self, game: Game | None) -> bool:
        """True if the chosen actor has now taken over. If it never can, this raises the reason."""
        if self._chosen is None or not (loaded := self._chosen[1]).done():
            return False
        if game is None and not loaded.exception():
            return False
        self._chosen = None
        actor = loaded.result()
        assert game is not None
        actor.check_fit(game)
        self._former, self.actor, self._tapped = self.actor, actor, []
        return True

    def hand_back(self) -> None:
        """From an actor that has turned out to be unable to act. A recording cannot join in."""
        self.actor = Actor(RANDOM) if self._former.playback else self._former
        self._former = Actor(RANDOM)

    def hold(self, keys: list[str]) -> None:
        if not self.paused:
            self._tapped = [*dict.fromkeys([*self._tapped, *keys])]
        self._held = keys

    def moves_at_once(self, game: Game, keys: list[str]) -> bool:
        """Where no action is idle, each press of a key is a move, whatever else is held."""
        if self.actor.name != KEYBOARD or game.keyboard.action([]) is not None:
            return False
        return game.keyboard.action([key for key in keys if key not in self._held]) is not None

    def awaits_key(self, game: Game) -> bool:
        """An action space with no idle action takes a step only for a key."""
        return self.actor.name == KEYBOARD and self.actor.action(game, self._held) is None

    def take_action(self, game: Game) -> Any:
        keys = self._held or self._tapped
        self.forget_taps()
        return self.actor.action(game, keys)

    def forget_taps(self) -> None:
        self._tapped = []

    def status(self) -> dict[str, Any]:
        name, loaded = self._chosen or (self.actor.name, None)
        loading = loaded is not None and not loaded.done()
        return {"paused": self.paused, "speed": self.speed, "actor": name, "loading": loading}
