"""Environments that exist to be timed."""

import os
import time
from typing import Any

import gymnasium
import numpy as np


class Blob(gymnasium.Env[Any, Any]):
    """Does nothing but make a new observation of `size` bytes."""

    def __init__(self, size: int) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, (size,), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(2)
        self._state = np.ones(size, np.uint8)

    def reset(self, **_: Any) -> Any:
        return self._state.copy(), {}

    def step(self, action: Any) -> Any:
        return self._state.copy(), 0.0, False, False, {}


class Slow(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Waits 0.2 ms at every step."""

    def step(self, action: Any) -> Any:
        time.sleep(0.0002)
        return super().step(action)


class Sleeper(Blob):
    """Sleeps 10 ms a step. With `heavy_tail`, that is the mean of a Pareto law of index 1.5."""

    def __init__(self, heavy_tail: bool = False) -> None:
        super().__init__(16)
        self._heavy_tail = heavy_tail

    def reset(self, *, seed: int | None = None, **_: Any) -> Any:
        gymnasium.Env.reset(self, seed=seed)
        return super().reset()

    def step(self, action: Any) -> Any:
        time.sleep(0.01 * ((1 + self.np_random.pareto(1.5)) / 3 if self._heavy_tail else 1))
        return super().step(action)


class Forking(gymnasium.Wrapper[Any, Any, Any, Any]):
    def time_fork(self) -> float:
        """The seconds until a bare fork of this process runs, and says so."""
        reading, writing = os.pipe()
        start = time.perf_counter()
        if not (pid := os.fork()):
            os.write(writing, b"!")
            os._exit(0)
        os.read(reading, 1)
        seconds = time.perf_counter() - start
        os.waitpid(pid, 0)
        os.close(reading)
        os.close(writing)
        return seconds


class Spiky(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Computes for 0.1 ms a step. A share of its steps takes 25 times that, or a reset longer."""

    def __init__(self, share: float = 0, reset_steps: int = 0) -> None:
        super().__init__(gymnasium.make("CartPole-v1"))
        self._share, self._reset_steps, self._chance = share, reset_steps, np.random.default_rng()

    def reset(self, **options: Any) -> Any:
        work(1e-4 * self._reset_steps)
        return super().reset(**options)

    def step(self, action: Any) -> Any:
        work(25e-4 if self._chance.random() < self._share else 1e-4)
        return super().step(action)


def work(seconds: float) -> None:
    """Of this process's own time, however often it is put aside."""
    end = time.thread_time() + seconds if seconds else 0
    while end and time.thread_time() < end:
        pass
