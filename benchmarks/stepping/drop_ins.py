"""Is each drop-in faster than its original, on environments that get a process each?

python -m benchmarks.stepping.drop_ins
"""

import contextlib
import functools
import importlib.util
import itertools
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.harness.simulators import work
from benchmarks.harness.timing import alternate, headline, ratio, table
from envserver.timing import in_turns, median_ratio, stepper

COUNT = 8


class Paced(gymnasium.Wrapper):
    """CartPole that takes so many more seconds, asleep or at work."""

    def __init__(self, waits: float = 0, works: float = 0, resets: float = 0) -> None:
        super().__init__(gymnasium.make("CartPole-v1"))
        self._waits, self._works, self._resets = waits, works, resets

    def step(self, action: Any) -> Any:
        if self._waits:
            time.sleep(self._waits)
        work(self._works)
        return super().step(action)

    def reset(self, **options: Any) -> Any:
        work(self._resets)
        return super().reset(**options)


class Cameras(gymnasium.Env):
    camera = spaces.Box(0, 255, (128, 128, 3), np.uint8)
    observation_space = spaces.Dict(front=camera, wrist=camera, task=spaces.Text(9))
    action_space = spaces.Box(-1, 1, (7,))

    def reset(self, **options: Any) -> Any:
        return self.step(None)[0], {}

    def step(self, action: Any) -> Any:
        front, wrist = np.full((2, 128, 128, 3), 7, np.uint8)
        return {"front": front, "wrist": wrist, "task": "lift"}, 0.0, False, False, {}


class NestedInfos(Paced):
    def step(self, action: Any) -> Any:
        *results, _ = super().step(action)
        return *results, {"costs": {"fall": 0.5, "effort": 1.0}, "pose": results[0], "stage": "up"}


class Ball(gymnasium.Env):
    observation_space = action_space = spaces.Box(-np.inf, np.inf, (3,))

    def __init__(self) -> None:
        self._bullet = bullet = importlib.import_module("pybullet")
        bullet.connect(bullet.DIRECT)
        self._ball = bullet.createMultiBody(1, bullet.createCollisionShape(bullet.GEOM_SPHERE))

    def reset(self, **options: Any) -> Any:
        return np.zeros(3, np.float32), {}

    def step(self, action: Any) -> Any:
        self._bullet.resetBaseVelocity(self._ball, action.tolist())
        self._bullet.stepSimulation()
        position, _ = self._bullet.getBasePositionAndOrientation(self._ball)
        return np.float32(position), 0.0, False, False, {}

    def close(self) -> None:
        self._bullet.disconnect()


def cheetah() -> gymnasium.Env:
    return gymnasium.wrappers.TransformReward(gymnasium.make("HalfCheetah-v5"), lambda r: r / 10)


WORKS: dict[str, list[Callable[[], gymnasium.Env]]] = {
    "16 simulators that wait 5 ms": [functools.partial(Paced, waits=5e-3)] * 16,
    "unequal cost": [functools.partial(Paced, works=each) for each in (50e-6, 1e-3)] * 4,
    "resets of 5 ms": [functools.partial(Paced, resets=5e-3)] * COUNT,
    "two cameras and a text": [Cameras] * COUNT,
    "nested infos": [NestedInfos] * COUNT,
    "pybullet": [Ball] * COUNT,
    "HalfCheetah, wrapped": [cheetah] * COUNT,
}


def sb3_stepper(envs: Any) -> Callable[[], object]:
    envs.reset()
    batches = [
        np.array([envs.action_space.sample() for _ in range(envs.num_envs)]) for _ in range(51)
    ]
    next_batch = itertools.cycle(batches).__next__
    return lambda: envs.step(next_batch())


def speed(kinds: list[Any], env_fns: list[Any], make_stepper: Any) -> float:
    with contextlib.ExitStack() as stack:
        both = [stack.enter_context(contextlib.closing(kind(env_fns))) for kind in kinds]
        times = alternate(dict(zip("ab", map(make_stepper, both), strict=True)))
    return ratio(times["a"], times["b"], np.mean)


def seconds_to_start(kind: Any) -> float:
    start = time.perf_counter()
    with contextlib.closing(kind([Paced] * COUNT)) as envs:
        envs.reset()
        return time.perf_counter() - start


def main() -> None:
    # Only here, because the workers of `forkserver` import this file.
    from stable_baselines3.common.vec_env import SubprocVecEnv

    import agentclient.sb3

    gymnasiums = [gymnasium.vector.AsyncVectorEnv, agentclient.AsyncVectorEnv]
    sb3s = [SubprocVecEnv, agentclient.sb3.SubprocVecEnv]
    for name, env_fns in WORKS.items():
        # The original's shared memory has no place for a text.
        kinds = [functools.partial(each, shared_memory="text" not in name) for each in gymnasiums]
        speeds = {"`AsyncVectorEnv`": speed(kinds, env_fns, stepper)}
        headline(
            f"Drop-in: {name}", speeds | {"`SubprocVecEnv`": speed(sb3s, env_fns, sb3_stepper)}
        )
    rows = []
    for kinds in (gymnasiums, sb3s):
        starts = {each: functools.partial(seconds_to_start, each) for each in kinds}
        theirs, ours = in_turns(starts, warm_up=False).values()
        times = (f"{np.median(each):.2f}" for each in (theirs, ours))
        rows.append([kinds[0].__name__, *times, f"{median_ratio(ours, theirs):.2f}×"])
    print(table(["seconds until the first reset", "original", "ours", "time"], rows))


if __name__ == "__main__":
    main()
