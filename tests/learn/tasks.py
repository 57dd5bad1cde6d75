"""Tasks of the kind that users bring: with masks, success flags and bugs."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces


class Doors(gymnasium.Env):
    """Some doors are locked at each of three steps, and it raises if one of those is chosen.

    The last door pays most. Every other episode is a success.
    """

    def __init__(self, source="info", counts=(4,)):
        self._source, self._counts = source, counts
        self.action_space = (
            spaces.MultiDiscrete(counts) if counts[1:] else spaces.Discrete(*counts, start=2)
        )
        self.observation_space = spaces.Box(0, 3, (1,))
        if source == "observation":
            self.observation_space = spaces.Dict(
                action_mask=spaces.MultiBinary(sum(counts)), time=self.observation_space
            )
        if source in ("method", "jammed"):
            self.action_masks = lambda: self._mask.astype(bool).tolist()
        self._episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._t = 0
        return self._observe({})

    def step(self, action):
        choices = np.ravel(action - self.action_space.start)
        assert self._mask[choices + np.cumsum(self._counts) - self._counts].all(), "it is locked"
        self._t += 1
        self._episodes += (ended := self._t == 3)
        news = {"is_success": self._episodes % 2 == 0, "house": {"doors": 4}} if ended else {}
        observation, info = self._observe(news)
        return observation, float(choices.sum()), ended, False, info

    def _observe(self, info):
        parts = [self.np_random.permutation(count) < count // 2 for count in self._counts]
        nothing_left = self._t == (2 if self._source == "jammed" else 3)
        self._mask = np.concatenate(parts).astype(np.int8) * np.int8(not nothing_left)
        time = np.full(1, self._t, np.float32)
        if self._source == "observation":
            return {"action_mask": self._mask, "time": time}, info
        return time, info | ({"action_mask": self._mask} if self._source == "info" else {})


class Throttle(gymnasium.Env):
    """Has episodes of two steps, and pays for a large action."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-99, 99, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._t = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self._t += 1
        return np.ones(1, np.float32), 100 * float(action[0]), self._t == 2, False, {}


class Buggy(Throttle):
    """Its fifth step raises one of two errors, with a message that is never the same."""

    _steps = 0

    def step(self, action):
        self._steps += 1
        if self._steps == 5 and action[0] > 0:
            return {}[float(action[0])]
        if self._steps == 5:
            raise ValueError(float(action[0]))
        return super().step(action)


class Spike(Throttle):
    """In its tenth episode it gives `number`, as the reward or in the observation."""

    def __init__(self, number, observed=False):
        self._number, self._observed, self._steps = float(number), observed, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self._steps += 1
        if self._steps in (19, 20) and self._observed:
            observation[0] = self._number
        elif self._steps in (19, 20):
            reward = self._number
        return observation, reward, *rest


class Corridor(gymnasium.Env):
    """Its arguments show in its observations' size, its episodes' length and their return."""

    action_space = spaces.Discrete(2)

    def __init__(self, length=2, width=1, pay=1.0, name="hall"):
        self.observation_space = spaces.Box(0, 1, (width,))
        self._length, self._pay = length, float(np.sum(pay))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._t = 0
        return self.observation_space.low, {}

    def step(self, action):
        self._t += 1
        return self.observation_space.low, self._pay, self._t == self._length, False, {}


class Scaled(gymnasium.RewardWrapper):
    def __init__(self, env, factor=2):
        super().__init__(env)
        self._factor = factor

    def reward(self, reward):
        return float(np.sum(self._factor * reward))


class TwoAims(Throttle):
    reward_space = spaces.Box(0, 1, (2,))

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.ones(2, np.float32), *rest


class Brittle(Throttle):
    """Its process dies in its third episode, or in any if the file `broken` exists."""

    _episodes = 0

    def __init__(self, broken=""):
        self._broken = broken

    def step(self, action):
        observation, _, ended, truncated, _ = super().step(action)
        self._episodes += ended
        if self._episodes == 3 or os.path.exists(self._broken):  # noqa: PTH110
            raise RuntimeError("it has broken") if self._episodes < 3 else SystemExit(3)
        return observation, 1.0, ended, truncated, {"nearest": 1e308, "a;=1+1": 1}
