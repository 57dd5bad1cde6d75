"""Pixel pipelines that run beside the emulator, so that only small frames cross the boundary."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from envserver.text.pairs import parse_pairs
from envserver.worker.errors import RefusedError

Env = gymnasium.Env[Any, Any]


@dataclass(frozen=True)
class _Options:
    skip: int = 4
    size: tuple[int, ...] = (84, 84)  # Height and width.
    stack: int = 4
    crop: tuple[int, ...] | None = None  # Rows top:bottom and columns left:right are kept.
    buttons: list[list[str]] | None = None


def make_atari(make: Callable[..., Env], kwargs: dict[str, Any], pairs: list[str]) -> Env:
    options = _parse(pairs)
    if options.buttons is not None:
        raise RefusedError("the option `buttons` belongs to --preset retro")
    env = make(**{"frameskip": 1} | kwargs)
    screen = env.observation_space.shape or ()
    height, width = screen[:2] if options.crop else options.size
    env = wrappers.AtariPreprocessing(env, frame_skip=options.skip, screen_size=(width, height))
    if options.crop:
        env = _crop_and_resize(env, options)
    return wrappers.FrameStackObservation(env, options.stack)


def make_retro(retro: Any, game: str, kwargs: dict[str, Any], pairs: list[str]) -> Env:
    options = _parse(pairs)
    defaults: dict[str, Any] = {"render_mode": "rgb_array"}  # Its own default opens a window.
    if options.buttons is not None:
        defaults["use_restricted_actions"] = retro.Actions.ALL
    try:
        env: Env = retro.make(game, **defaults | kwargs)
    except FileNotFoundError as error:
        raise RefusedError(
            f"stable-retro has no ROM for {game!r}. It ships only Airstriker-Genesis-v0. Check the "
            "name, and import your own ROMs with: python -m stable_retro.import ROM_FOLDER"
        ) from error
    if options.buttons is not None:
        env = _combine_buttons(env, options.buttons)
    if options.skip > 1:
        env = wrappers.MaxAndSkipObservation(env, options.skip)
    env = _crop_and_resize(wrappers.GrayscaleObservation(env), options)
    return wrappers.FrameStackObservation(env, options.stack)


def _combine_buttons(env: Env, combinations: list[list[str]]) -> Env:
    """Action i holds down the buttons of combination i."""
    buttons = env.get_wrapper_attr("buttons")
    for name in {name for combination in combinations for name in combination} - {*buttons}:
        known = ", ".join(filter(None, buttons))
        raise RefusedError(f"this console has no button {name!r}; it has {known}")
    held = np.array([[name in each for name in buttons] for each in combinations], np.int8)
    return wrappers.TransformAction(env, held.__getitem__, spaces.Discrete(len(held)))


def _crop_and_resize(env: Env, options: _Options) -> Env:
    if options.crop:
        top, bottom, left, right = options.crop
        height, width = env.observation_space.shape or ()
        if not (top < bottom <= height and left < right <= width):
            raise RefusedError(
                f"crop=top,bottom,left,right must lie within the screen's 0,{height},0,{width}"
            )
        space = spaces.Box(0, 255, (bottom - top, right - left), np.uint8)
        env = wrappers.TransformObservation(env, lambda obs: obs[top:bottom, left:right], space)
    return wrappers.ResizeObservation(env, (options.size[0], options.size[1]))


def _parse(pairs: list[str]) -> _Options:
    given = parse_pairs(pairs)
    known = [each.name for each in dataclasses.fields(_Options)]
    for key in given.keys() - known:
        raise RefusedError(f"there is no preset option {key!r}; there are {', '.join(known)}")
    for key in given.keys() & {"skip", "stack"}:
        (given[key],) = _numbers(key, given[key], "4", counts=[1], least=1)
    if "size" in given:
        size = _numbers("size", given["size"], "84 or 84,96", counts=[1, 2], least=1)
        given["size"] = (size[0], size[-1])
    if "crop" in given:
        given["crop"] = _numbers("crop", given["crop"], "34,194,0,160", counts=[4], least=0)
    if "buttons" in given:
        given["buttons"] = _combinations(given["buttons"])
    return _Options(**given)


def _numbers(key: str, value: Any, example: str, counts: list[int], least: int) -> tuple[int, ...]:
    numbers = tuple(value) if isinstance(value, list | tuple) else (value,)
    if len(numbers) not in counts or not all(type(n) is int and n >= least for n in numbers):
        raise RefusedError(f"the preset option {key} takes a value like {example}, not {value!r}")
    return numbers


def _combinations(value: Any) -> list[list[str]]:
    """From `NOOP,LEFT,LEFT+B`, or from a list of such combinations or of lists of buttons."""
    items = value if isinstance(value, list | tuple) else re.split("[,;]", str(value))
    combinations = []
    for item in items:
        names = item if isinstance(item, list | tuple) else str(item).split("+")
        tidy = [str(name).strip().upper() for name in names]
        combinations.append([name for name in tidy if name not in ("", "NOOP")])
    if not any(combinations):
        raise RefusedError("the preset option buttons takes a value like NOOP,LEFT,RIGHT,LEFT+B")
    return combinations
