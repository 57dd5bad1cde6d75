"""Tasks of the kind that users bring, for own_tasks.py."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class CuedImage(gymnasium.Env[Any, Any]):
    """One step. A square lies somewhere in one of the image's upright strips, over noise.

    It pays 1 for the strip's number plus the cue, modulo their count, so neither alone tells
    anything.
    """

    def __init__(self, choices: int = 3) -> None:
        self.observation_space = spaces.Dict(
            image=spaces.Box(0, 255, (48, 48, 3), np.uint8), cue=spaces.Discrete(choices)
        )
        self.action_space = spaces.Discrete(choices)
        self._choices = choices

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        random, width = self.np_random, 48 // self._choices
        strip, cue = random.integers(self._choices, size=2)
        top, left = random.integers(40), strip * width + random.integers(width - 8)
        image = random.integers(40, size=(48, 48, 3), dtype=np.uint8)
        image[top : top + 8, left : left + 8] = 255
        self._answer = (strip + cue) % self._choices
        self._observation = {"image": image, "cue": cue}
        return self._observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self._observation, float(action == self._answer), True, False, {}


class StrictTaxi(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Raises at an action that the last mask forbade."""

    def reset(self, **options: Any) -> Any:
        observation, self._info = super().reset(**options)
        return observation, self._info

    def step(self, action: Any) -> Any:
        if not self._info["action_mask"][action]:
            raise ValueError(f"action {action} is masked")
        *results, self._info = super().step(action)
        return *results, self._info
