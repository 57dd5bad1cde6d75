"""A script that notes what it sees of a drop-in vector and of its original, which must agree.

python against_original.py gymnasium|sb3 START_METHOD
"""

import enum
import functools
import logging
import multiprocessing
import os
import sys
from multiprocessing.shared_memory import SharedMemory

import gymnasium
import numpy as np
from gymnasium import spaces

import agentclient
from tests.exact import assert_same

logging.getLogger("simulator").setLevel(logging.DEBUG)
WORLD = []  # As pybullet's default one, which a process has once.
CHANGED_LATER = "at import"


class Mode(enum.Enum):
    EASY = 1


class Simulator(gymnasium.Env):
    """Its observations are not of their space's dtype, and it draws from the global generator."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,))

    def __init__(self, rank, plan, block):
        self.rank, self.plan, self.block = rank, plan, SharedMemory(block)
        self.drawn = np.random.random() if sys.argv[2] == "fork" else None
        plan[rank] = plan.get(rank, 0) + 1
        WORLD.append(rank)

    def reset(self, seed=-1, options="none given"):
        self.steps = 0
        return np.zeros(2), {"given": repr((seed, options))}

    def step(self, action):
        self.steps += 1
        reward = [np.float32(0.1), 2, np.float32(3)][self.rank]
        info = {"action": type(action).__name__, "level": self.plan["level"]}
        return np.full(2, 0.1 * self.steps), reward, self.steps > 1 + self.rank, False, info

    def facts(self, mode):
        process, level = multiprocessing.current_process(), logging.getLogger("simulator").level
        inherited = [sys.argv, CHANGED_LATER, self.drawn, level, os.environ.get("OMPI_RANK")]
        return [*inherited, process.daemon, WORLD, mode is sys.modules["__main__"].Mode.EASY]


def outcome(work):
    try:
        return work()
    except Exception as error:
        return type(error).__name__


def gymnasium_facts(kind, env_fns, plan):
    class Tenfold(kind):
        def step_wait(self, timeout=None):
            observations, rewards, *flags, infos = super().step_wait(timeout)
            return observations, 10 * rewards, *flags, dict(sorted(infos.items()))

    envs = Tenfold(env_fns, context=sys.argv[2], autoreset_mode="SameStep")
    plan["level"], actions = 5, np.zeros((3, 1))
    yield envs.reset(), envs.reset(seed=3), envs.call("facts", Mode.EASY), envs.metadata
    yield [envs.step(each) for each in (actions, actions.tolist(), tuple(actions), actions)]
    yield outcome(lambda: envs.step(0)), outcome(envs.step_wait)
    envs.step_async(actions)
    yield outcome(envs.reset), outcome(lambda: envs.set_attr("rank", 0)), envs.step_wait()
    yield outcome(lambda: envs.call("facts"))
    envs.close(terminate=True)
    yield outcome(envs.reset)


def sb3_facts(kind, env_fns, plan):
    import torch

    envs = kind(env_fns, sys.argv[2])
    plan["level"], actions = 5, np.zeros((3, 1))
    yield envs.reset(), envs.reset_infos, envs.env_method("facts", Mode.EASY), envs.metadata
    yield [envs.step(each) for each in (actions, torch.zeros(3, 1), actions)], envs.reset_infos
    yield envs.get_attr("rank", [2, 2, -3]), outcome(lambda: envs.get_attr("rank", 3))
    envs.step_async(actions)
    yield envs.waiting, len(envs.processes)
    envs.close()


def facts(observe, kind):
    global CHANGED_LATER
    CHANGED_LATER, os.environ["OMPI_RANK"], WORLD[:] = "in the guard", "3", []
    np.random.seed(0)
    block = SharedMemory(create=True, size=8)
    with multiprocessing.Manager() as manager:
        plan = manager.dict(level=1)
        env_fns = [functools.partial(Simulator, rank, plan, block.name) for rank in range(3)]
        found = [*observe(kind, env_fns, plan), dict(sorted(plan.items(), key=str))]
    block.unlink()  # It must still be there.
    return [*found, np.random.random()]


if __name__ == "__main__":
    observe, kinds = gymnasium_facts, [agentclient.AsyncVectorEnv, gymnasium.vector.AsyncVectorEnv]
    if sys.argv[1] == "sb3":
        from stable_baselines3.common import vec_env

        from agentclient.sb3 import SubprocVecEnv

        observe, kinds = sb3_facts, [SubprocVecEnv, vec_env.SubprocVecEnv]
    assert issubclass(*kinds)
    assert_same(*(facts(observe, kind) for kind in kinds))
