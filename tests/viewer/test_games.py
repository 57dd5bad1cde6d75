"""How long the viewer keeps a game that no page shows."""

import threading

import pytest

from envviewer import playing
from envviewer.games import GameFeed, Games
from envviewer.playing import Player
from envviewer.server import Server
from tests.servers import eventually


class Page:
    def __init__(self, player):
        self.feed, self.status = GameFeed(player, 0), {}
        threading.Thread(target=self.feed.run, args=(self._hear,)).start()
        eventually(lambda: self.status.get("phase") == "playing", 60)

    def _hear(self, news):
        self.status = news.get("status", self.status)


@pytest.fixture
def server(headless):
    return Server(headless.address, None, None)


def test_an_unattended_game_gives_up_its_session_first_and_itself_later(server, monkeypatch):
    games, before = Games(), {each.id for each in server.sessions()}
    player = games.start("key", Player(server, "Walk", None, [{"pause": True}], ""))
    page = Page(player)
    page.feed.obey({"step": True})
    eventually(lambda: ("step", "1") in page.status["facts"], 30)
    monkeypatch.setattr(playing, "_SESSION_KEPT_SECONDS", 0)
    page.feed.stop()
    eventually(lambda: {each.id for each in server.sessions()} <= before, 30)

    again = Page(games.find("key"))
    again.feed.stop()
    assert (again.status["facts"], again.status["notice"]) == (page.status["facts"], "")
    monkeypatch.setattr(playing, "_GAME_KEPT_SECONDS", 0)
    eventually(lambda: games.find("key") is None, 30)


def test_a_new_game_ends_all_but_the_four_unattended_ones_that_were_shown_last(server):
    games = Games()
    players = [games.start(str(n), Player(server, "Walk", None, [], "")) for n in range(7)]
    try:
        assert [games.find(str(n)) for n in range(7)] == [None, None, *players[2:]]
    finally:
        for each in players:
            each.stop()
