import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv

from envserver.wire.frames.tree import Tree
from tests.exact import assert_same


def sync(env_id, count, mode="NextStep"):
    return SyncVectorEnv([lambda: gymnasium.make(env_id)] * count, autoreset_mode=mode)


def sampled(envs, steps):
    envs.action_space.seed(1)
    return [envs.action_space.sample() for _ in range(steps)]


def assert_as_steps(steps, results, space, last_only=False):
    """`results` are those of as many calls of Gymnasium's `step`."""
    observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
    if last_only:
        assert_same(steps.observations, observations[-1], "observations")
    else:
        for leaf in Tree(space).leaves:
            expected = [leaf.pick(each) for each in observations]
            expected = tuple(expected) if leaf.dtype is None else np.array(expected)
            assert_same(leaf.pick(steps.observations), expected, leaf.name("observations"))
    assert_same(steps.rewards, np.array(rewards), "rewards")
    assert_same(steps.terminated, np.array(terminated), "terminated")
    assert_same(steps.truncated, np.array(truncated), "truncated")
    assert_same(steps.infos, [*infos], "infos")


def assert_same_as_stepping(many, other, actions, last_only=False):
    """Twice over, and with a step between. Both have been reset alike."""
    for _ in range(2):
        steps = many.step_many(actions, observations="last" if last_only else "all")
        results = [other.step(each) for each in actions]
        assert_as_steps(steps, results, other.single_observation_space, last_only)
        assert_same(many.step(actions[0]), other.step(actions[0]), "the next step")


def assert_same_transitions(got, expected):
    for name in ("observations", "rewards", "terminated", "truncated", "infos", "actions"):
        assert_same(getattr(got, name), getattr(expected, name), name)
