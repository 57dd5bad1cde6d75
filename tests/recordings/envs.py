import os
import random
import signal
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Drifter(gymnasium.Env):
    """It draws from every kind of generator, and can be changed in every way."""

    observation_space = spaces.Dict(
        {"x": spaces.Box(-np.inf, np.inf, (2,)), "text": spaces.Text(40)}
    )
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self):
        self.wind = 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.own = random.Random(seed)
            np.random.seed(seed)
        self.x, self.steps = np.full(2, (options or {}).get("start", 0), np.float32), 0
        return self._observe(), {}

    def step(self, action):
        noise = self.np_random.random() + self.own.random() + np.random.random()
        self.x, self.steps = (
            (self.x + action + self.wind + noise).astype(np.float32),
            self.steps + 1,
        )
        return self._observe(), float(self.x[0]), self.steps == 9, False, {"steps": self.steps}

    def _observe(self):
        return {"x": self.x, "text": f"step{self.steps}"}

    def push(self, by):
        self.x = self.x + np.float32(by)


class Fragile(gymnasium.Env):
    """It fails at the fifth step of an episode whose actions were all 1."""

    observation_space, action_space = spaces.Box(0, 10, (2,)), spaces.Discrete(2)
    metadata = {"shareable": True}

    def __init__(self, fault="raise"):
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ones = self.steps = 0
        return self._observe(), {}

    def step(self, action):
        self.ones, self.steps = self.ones + int(action), self.steps + 1
        if self.ones == self.steps == 5:
            if self.fault == "crash":
                os.kill(os.getpid(), signal.SIGSEGV)
            while self.fault == "hang":
                pass
            raise ValueError("five in a row")
        return self._observe(), 1.0, self.steps == 8, False, {}

    def _observe(self):
        return np.array([self.steps, self.np_random.random()], np.float32)


class Killed(gymnasium.Wrapper):
    """Its process is killed, ever later in its life, until `folder` has so many files."""

    def __init__(self, env, folder, kills):
        super().__init__(env)
        self.folder, self.kills, self.steps = Path(folder), kills, 0

    def step(self, action):
        self.steps, done = self.steps + 1, len([*self.folder.iterdir()])
        if done < self.kills and self.steps > 170 * (done + 1):
            (self.folder / str(os.getpid())).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


def normalized():
    return gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))


class Clock(Fragile):
    def _observe(self):
        return np.array([self.steps, random.SystemRandom().random()], np.float32)
