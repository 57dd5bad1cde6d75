"""Which keys make which action, and what the actions are called. Keys have a browser's names."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from agentclient import EnvRaisedError, RefusedError

_LEFT, _RIGHT, _UP, _DOWN, _SPACE = "ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", " "
_IDLE = ""  # The action for no key. Without one, the game waits.

# The key and the name of actions 0, 1, 2 and so on, by the start of the environment's name.
_KNOWN: dict[str, dict[str, str]] = {
    "CartPole": {_LEFT: "push left", _RIGHT: "push right"},
    "MountainCar": {_LEFT: "push left", _IDLE: "coast", _RIGHT: "push right"},
    "FrozenLake": {_LEFT: "left", _DOWN: "down", _RIGHT: "right", _UP: "up"},
    "CliffWalking": {_UP: "up", _RIGHT: "right", _DOWN: "down", _LEFT: "left"},
    "Blackjack": {_LEFT: "stick", _RIGHT: "hit"},
    "Taxi": {_DOWN: "south", _UP: "north", _RIGHT: "east", _LEFT: "west"}
    | {"p": "pick up", "d": "drop off"},
    "LunarLander": {_IDLE: "nothing", _LEFT: "left engine", _UP: "main engine"}
    | {_RIGHT: "right engine"},
    "MiniGrid": {_LEFT: "turn left", _RIGHT: "turn right", _UP: "forward", "p": "pick up"}
    | {"d": "drop", _SPACE: "toggle", "x": "done"},
}
_BY_COUNT = {2: [_LEFT, _RIGHT], 3: [_LEFT, _IDLE, _RIGHT]}
# The keys that lower and raise each number of an array.
_AXES = [(_LEFT, _RIGHT), (_DOWN, _UP), *zip("asdfghjk", "qwertyui", strict=True)]
_JOYSTICK = {_UP: "UP", _DOWN: "DOWN", _RIGHT: "RIGHT", _LEFT: "LEFT", _SPACE: "FIRE"}
_BUTTON_KEYS = "asdfghjkqwertyui"


class Keyboard(NamedTuple):
    action: Callable[[list[str]], Any]  # For the keys held, oldest first. None: wait for a key.
    meanings: dict[str, str]  # Of each key that does something.
    name: Callable[[Any], str] = lambda action: ""  # What the environment calls an action.
    lacking: str = ""  # Says which actions no key makes.


NO_KEYS = Keyboard(lambda keys: None, {})


def keyboard_for(env: Any) -> Keyboard:
    space = env.action_space
    if isinstance(space, spaces.Discrete):
        return _choices(env, space)
    if isinstance(space, spaces.Box):
        rest = np.clip(0, space.low, space.high)
        low, high = (np.where(np.isinf(b), rest + np.sign(b), b) for b in (space.low, space.high))
        return _axes(space, low, rest, high)
    if isinstance(space, spaces.MultiBinary):
        return _buttons(env, space)
    if isinstance(space, spaces.MultiDiscrete):
        low, steps = space.start, space.nvec - 1
        return _axes(space, low, low + steps // 2, low + steps)
    return NO_KEYS


def _lacking(what: str, labels: Sequence[object]) -> str:
    shown = [*labels] if len(labels) <= 6 else [*labels[:2], "…", labels[-1]]
    return f"These {what} have no key: {', '.join(map(str, shown))}." if shown else ""


def _names(env: Any, attribute: str, count: int) -> list[str]:
    """Nothing if it has none, the server takes no calls, or a wrapper has changed the actions."""
    with contextlib.suppress(AttributeError, TypeError, EnvRaisedError, RefusedError):
        if len(names := env.call(attribute)) == count:
            return [str(name or "")[:40] for name in names]
    return []


def _choices(env: Any, space: spaces.Discrete[Any]) -> Keyboard:
    count, start = int(space.n), int(space.start)
    names = _names(env, "get_action_meanings", count)
    layout: Sequence[str] = _BY_COUNT.get(count, [])
    for prefix, known in _KNOWN.items():
        if env.spec.name.startswith(prefix) and len(known) == count:
            layout, names = list(known), names or list(known.values())

    def name(action: Any) -> str:
        return names[int(action) - start] if names else ""

    if names[:1] == ["NOOP"] and not set(names).isdisjoint(_JOYSTICK.values()):
        return _joystick(names, start)._replace(name=name)
    shown = {key: start + index for index, key in enumerate(layout)}
    digits = {str(index): start + index for index in range(min(count, 10))}
    actions = digits | shown

    def action(keys: list[str]) -> int | None:
        pressed = [key for key in [_IDLE, *keys] if key in actions]
        return actions[pressed[-1]] if pressed else None

    # A digit that only repeats another key works, and has no meaning to show.
    meanings = {
        key: name(each) or f"action {each}" for key, each in (shown or digits).items() if key
    }
    meanings |= {key: "" for key in digits if key not in meanings}
    beyond = range(start + len(digits), start + count)
    return Keyboard(action, meanings, name, _lacking("actions", names[len(digits) :] or beyond))


def _joystick(names: list[str], start: int) -> Keyboard:
    meanings = {key: word for key, word in _JOYSTICK.items() if any(word in n for n in names)}

    def action(keys: list[str]) -> int:
        """All the keys together, or else the newest alone, since few games have every pairing."""
        together = "".join(word for key, word in meanings.items() if key in keys)
        wishes = [together, *(meanings.get(key) for key in reversed(keys))]
        return start + next((names.index(wish) for wish in wishes if wish in names), 0)

    held = (keys for n in range(len(meanings) + 1) for keys in itertools.combinations(meanings, n))
    made = {action([*keys]) - start for keys in held}
    others = [each for index, each in enumerate(names) if index not in made]
    return Keyboard(action, meanings, lacking=_lacking("actions", others))


def _buttons(env: Any, space: spaces.MultiBinary) -> Keyboard:
    """A console's buttons are named in `buttons`, with None for a gap."""
    count = int(np.prod(space.shape))
    names = _names(env, "buttons", count)
    arrows, spare = {word: key for key, word in _JOYSTICK.items()}, iter(_BUTTON_KEYS)
    labels = names or [f"button {index}" for index in range(count)]
    keys = {arrows.get(label) or next(spare, ""): at for at, label in enumerate(labels) if label}
    keys.pop("", None)

    def action(held: list[str]) -> Any:
        chosen = np.zeros(space.shape, space.dtype)
        chosen.flat[[keys[key] for key in held if key in keys]] = 1
        return chosen

    def name(action: Any) -> str:
        return " ".join(names[index] for index in np.flatnonzero(action)) if names else ""

    others = [label for at, label in enumerate(labels) if label and at not in keys.values()]
    meanings = {key: labels[index] for key, index in keys.items()}
    return Keyboard(action, meanings, name, _lacking("buttons", others))


def _axes(space: spaces.Space[Any], low: Any, rest: Any, high: Any) -> Keyboard:
    axes = _AXES[: rest.size]

    def action(keys: list[str]) -> Any:
        chosen = np.array(rest, space.dtype)
        for index, (lower, higher) in enumerate(axes):
            if (lower in keys) != (higher in keys):
                chosen.flat[index] = (low if lower in keys else high).flat[index]
        return chosen

    meanings: dict[str, str] = {}
    for index, (lower, higher) in enumerate(axes):
        meanings |= {lower: f"lower {index}", higher: f"raise {index}"}
    lacking = _lacking("numbers of the action", range(len(axes), rest.size))
    return Keyboard(action, meanings, lacking=lacking)
