"""Environments that do something unusual, each of which once gave a wrong result."""

import atexit
import os
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from google.protobuf.message import DecodeError
from gymnasium import spaces

from envserver.wire import WireError

RAISED = {"decode": DecodeError, "wire": WireError, "stop": StopIteration, "key": KeyError}


class Plain(gymnasium.Env):
    observation_space = spaces.Box(0, 1000, (1,))
    action_space = spaces.Discrete(2)
    table, raises, delay = None, None, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.raises:
            raise RAISED[self.raises]("from the simulator")
        time.sleep(self.delay)
        return np.full(1, action, np.float32), 1.0, False, False, {}

    @property
    def broken(self):
        return self.table.rows

    def labelled(self):
        import pandas

        return pandas.Series([1.0, 2.0], ["AAA", "BBB"])

    def masked(self):
        return np.ma.array([1, 2], mask=[True, False])

    def say(self, text):
        print(text)

    def save_later(self, path, how):
        def save():
            time.sleep(2.5)
            Path(path).write_text("saved")

        if how == "atexit":
            atexit.register(save)
        else:
            threading.Thread(target=save).start()

    def blas_threads(self):
        import threadpoolctl

        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}, os.environ.get(
            "OMP_NUM_THREADS"
        )


class Levels(Plain):
    """Its spaces follow the reset's options. The action 1 leaks, and ends the episode."""

    def reset(self, *, seed=None, options=None):
        self.size = options["size"]
        self.observation_space = spaces.Box(0, 1000, (self.size,))
        return np.full(self.size, 7, np.float32), {}

    def step(self, action):
        self.leak = b"x" * (action * 200 << 20)
        return np.full(self.size, 8, np.float32), 1.0, bool(action), False, {}


class GlobalSeed(Plain):
    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)
        return super().reset(seed=seed)


class NoOptions(Plain):
    def reset(self, seed=None):
        return super().reset(seed=seed)

    def step(self, action):
        return super().step(action)[0], 1.0, True, False, {}


class NoDefaults(Plain):
    def reset(self, seed, options):
        return super().reset(seed=seed)


class FourValues(Plain):
    def step(self, action):
        return super().step(action)[0], 1.0, False, {}


class BareReset(Plain):
    observation_space = spaces.Box(0, 1, (2,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32)


class OwnBounds(Plain):
    def __init__(self, env_index):
        self.observation_space = spaces.Box(0, 1 + env_index, (1,))


MODULE_GENERATOR = np.random.default_rng()


class Unseeded(Plain):
    def draws(self):
        import random

        return [random.random(), np.random.random(), MODULE_GENERATOR.random()]


class Legal(spaces.Discrete):
    def sample(self, *arguments, **options):
        return 0


class OwnSpace(Plain):
    action_space = spaces.Dict(move=Legal(2), say=Legal(3))


class Field(Plain):
    """Its sums are long enough for BLAS to divide them among threads."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def step(self, action):
        a, b = self.np_random.normal(size=(2, 2**15))
        return np.array([a @ b]), 0.0, False, False, {}
