"""Which keys make which action. Keys have a browser's names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

_LEFT, _RIGHT, _UP, _DOWN, _SPACE = "ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", " "
_SYMBOLS = {_LEFT: "←", _RIGHT: "→", _UP: "↑", _DOWN: "↓", _SPACE: "space"}
_IDLE = ""  # The action for no key. Without one, the game waits.

# The keys of actions 0, 1, 2 and so on, by the environment's name or else by their number.
_LAYOUTS: dict[str | int, list[str]] = {
    "FrozenLake": [_LEFT, _DOWN, _RIGHT, _UP],
    "FrozenLake8x8": [_LEFT, _DOWN, _RIGHT, _UP],
    "CliffWalking": [_UP, _RIGHT, _DOWN, _LEFT],
    "Taxi": [_DOWN, _UP, _RIGHT, _LEFT, "p", "d"],
    "LunarLander": [_IDLE, _LEFT, _UP, _RIGHT],
    2: [_LEFT, _RIGHT],
    3: [_LEFT, _IDLE, _RIGHT],
}
# The keys that lower and raise each number of an array.
_AXES = [(_LEFT, _RIGHT), (_DOWN, _UP), *zip("asdfghjk", "qwertyui", strict=True)]
_JOYSTICK = {_UP: "UP", _DOWN: "DOWN", _RIGHT: "RIGHT", _LEFT: "LEFT", _SPACE: "FIRE"}


class Keyboard(NamedTuple):
    action: Callable[[list[str]], Any]  # For the keys held, oldest first. None: wait for a key.
    help: str


def keyboard_for(env: Any) -> Keyboard:
    space = env.action_space
    if isinstance(space, spaces.Discrete):
        try:
            return _joystick(list(env.call("get_action_meanings")))
        except (AttributeError, ValueError):  # It is no Atari game, or the server takes no calls.
            layout = _LAYOUTS.get(env.spec.name) or _LAYOUTS.get(int(space.n), [])
            return _choices(space, layout)
    if isinstance(space, spaces.Box):
        rest = np.clip(0, space.low, space.high)
        low, high = (np.where(np.isinf(b), rest + np.sign(b), b) for b in (space.low, space.high))
        return _axes(space, low, rest, high)
    if isinstance(space, spaces.MultiBinary):
        return _axes(space, *np.multiply.outer([0, 0, 1], np.ones(space.shape)))
    if isinstance(space, spaces.MultiDiscrete):
        low, steps = space.start, space.nvec - 1
        return _axes(space, low, low + steps // 2, low + steps)
    return Keyboard(lambda keys: None, "No keys fit this kind of action.")


def _choices(space: spaces.Discrete[Any], layout: list[str]) -> Keyboard:
    digits = min(int(space.n), 10)
    actions = {str(index): index for index in range(digits)}
    actions |= {key: index for index, key in enumerate(layout[: int(space.n)])}

    def action(keys: list[str]) -> int | None:
        pressed = [key for key in [_IDLE, *keys] if key in actions]
        return int(space.start) + actions[pressed[-1]] if pressed else None

    named = " ".join(_SYMBOLS.get(key, key) for key in layout if key)
    return Keyboard(action, f"{named + ', or ' if named else ''}0 to {digits - 1}")


def _joystick(meanings: list[str]) -> Keyboard:
    def action(keys: list[str]) -> int:
        meaning = "".join(name for key, name in _JOYSTICK.items() if key in keys)
        return meanings.index(meaning) if meaning in meanings else 0

    return Keyboard(action, "← → ↑ ↓, and space to fire")


def _axes(space: spaces.Space[Any], low: Any, rest: Any, high: Any) -> Keyboard:
    axes = _AXES[: rest.size]

    def action(keys: list[str]) -> Any:
        chosen = np.array(rest, space.dtype)
        for index, (lower, higher) in enumerate(axes):
            if (lower in keys) != (higher in keys):
                chosen.flat[index] = (low if lower in keys else high).flat[index]
        return chosen

    pairs = ("/".join(_SYMBOLS.get(key, key) for key in pair) for pair in axes)
    return Keyboard(action, f"{'  '.join(pairs)} lower and raise the action's numbers")
