"""What the panel beside a game's picture says of its episode."""

from __future__ import annotations

from envviewer.game import Game
from envviewer.wording import show_value

_MOST_INFOS = 100

Facts = list[tuple[str, str]]


def facts_of(game: Game) -> Facts:
    episode = game.episode
    action = show_value(episode.action, 4096)
    if episode.action is not None and (name := game.keyboard.name(episode.action)):
        action = f"{action} ({name})"
    infos = list(episode.info.items())[:_MOST_INFOS] if isinstance(episode.info, dict) else []
    return [
        ("seed", "none" if episode.seed is None else str(episode.seed)),
        ("step", str(episode.steps)),
        *([("return", show_value(episode.total, 1))] if episode.is_whole else []),
        ("action", action),
        *((str(key), show_value(value, 12)) for key, value in infos),
    ]
