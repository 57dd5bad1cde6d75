import gymnasium
import numpy as np
from gymnasium import spaces

from envserver.worker.simulators.env import next_seed


class Walker(gymnasium.Env):
    """What walker.c must equal."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}
    observation_space = spaces.Dict(
        [
            ("position", spaces.Box(-np.inf, 1e6, (2,))),
            ("cell", spaces.Discrete(5)),
            ("flags", spaces.MultiBinary(3)),
            ("digits", spaces.MultiDiscrete([3, 4])),
        ]
    )

    def __init__(self, index=0, length=7):
        push, gear, switches = spaces.Box(-1, 1, (2,)), spaces.Discrete(3), spaces.MultiBinary(2)
        self.action_space = spaces.Dict([("push", push), ("gear", gear), ("switches", switches)])
        self.index, self.length, self.render_mode = index, length, "rgb_array"

    def reset(self, *, seed=None, options=None):
        self.seed = next_seed(self.seed) if seed is None else seed
        self.position = np.array([self.seed % 100, 0], np.float32)
        self.cell, self.steps = self.seed % 5, 0
        return self._observe([0, 0], 0), self._info()

    def step(self, action):
        self.steps += 1
        self.position = self.position + np.asarray(action["push"], np.float32)
        self.cell = (self.cell + int(action["gear"])) % 5
        flags = self.cell == 4, self.steps >= self.length
        observation = self._observe(action["switches"], action["gear"])
        return observation, float(self.position[1]), *flags, self._info()

    def _observe(self, switches, gear):
        return {
            "position": self.position,
            "cell": np.int64(self.cell),
            "flags": np.array([*switches, 0], np.int8),
            "digits": np.array([gear, self.steps % 4], np.int64),
        }

    def _info(self):
        return {"steps": float(self.steps), "index": float(self.index)}

    def render(self):
        return np.full((2, 3, 3), self.steps, np.uint8)


def walkers(count, mode="NextStep"):
    makers = [lambda index=index: Walker(index) for index in range(count)]
    return gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode)


def action(gear, count=None):
    one = {"push": np.ones(2, np.float32), "gear": np.int64(gear), "switches": np.ones(2, np.int8)}
    return one if count is None else {key: np.array([each] * count) for key, each in one.items()}
