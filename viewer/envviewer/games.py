"""The games that the viewer keeps, so that a page can connect to its own again."""

from __future__ import annotations

import threading

from envviewer.feeds import Order, Tell
from envviewer.playing import Player

_MOST_UNATTENDED = 4
_LOOK_SECONDS = 0.5  # Between two looks at whether a game's thread has died.


class Games:
    """Each is known by a key that its page has made up."""

    def __init__(self) -> None:
        self._players: dict[str, Player] = {}

    def find(self, key: str) -> Player | None:
        player = self._players.get(key)
        return None if player is None or player.is_stopped else player

    def start(self, key: str, player: Player) -> Player:
        self._players = {k: each for k, each in self._players.items() if not each.is_stopped}
        absences = {each: each.page.absent_seconds for each in self._players.values()}
        unattended = sorted((p for p in absences if absences[p]), key=lambda p: absences[p] or 0)
        for each in unattended[_MOST_UNATTENDED:]:
            each.stop()
        self._players[key] = player
        threading.Thread(target=player.run, daemon=True).start()
        return player


class GameFeed:
    """One connection to a game, which outlasts it."""

    def __init__(self, player: Player, last_order: int) -> None:
        self._player = player
        self._last_order = last_order
        self._tell: Tell | None = None
        self._closed = threading.Event()

    def run(self, tell: Tell) -> None:
        player, self._tell = self._player, tell
        player.page.attach(tell, self._last_order)
        player.orders.wake()
        try:
            while not self._closed.wait(_LOOK_SECONDS):
                if (
                    player.is_stopped
                    and player.page.is_attached(tell)
                    and not self._closed.is_set()
                ):
                    raise RuntimeError("the game's thread has died")
        finally:
            player.page.detach(tell)

    def obey(self, order: Order) -> None:
        if not self._player.page.is_attached(self._tell):
            return
        if order.get("leave"):
            self._closed.set()
            self._player.stop()
        else:
            self._player.orders.put(order)

    def stop(self) -> None:
        self._closed.set()
