"""Snapshots of real packages."""

import os

import pytest

import agentclient
from tests.exact import assert_same
from tests.servers import Server

pytestmark = pytest.mark.extended

FAMILIES = {
    "CartPole-v1": ["--env=CartPole-v1"],
    "Taxi-v4": ["--env=Taxi-v4"],
    "LunarLander-v3": ["--env=LunarLander-v3"],
    "Hopper-v5": ["--env=Hopper-v5"],
    "ALE/Breakout-v5": ["--env=ALE/Breakout-v5", "--preset=atari"],
    "Airstriker-Genesis-v0": [
        *("--env=Airstriker-Genesis-v0", "--preset=retro", "--preset-option=skip=1"),
        *("--wrapper=gymnasium.wrappers:TimeLimit", "--wrapper-kwarg=max_episode_steps=200"),
    ],
    "MiniGrid-DoorKey-5x5-v0": ["--env=minigrid:MiniGrid-DoorKey-5x5-v0"],
    "merge-v1": ["--env=highway_env:merge-v1", "--env-kwarg=config={'simulation_frequency': 2}"],
}


@pytest.fixture(scope="module")
def real():
    with Server(*(flag for flags in FAMILIES.values() for flag in flags)) as server:
        yield server


def play(env, actions):
    results = []
    for action in actions:
        results.append(result := env.step(action))
        if result[2] or result[3]:
            results.append(env.reset()[0])  # highway-env's info holds an action drawn unseeded.
    return results


@pytest.mark.parametrize("name", FAMILIES)
def test_300_steps_are_identical_after_a_restore_and_in_a_clone(real, closing, name):
    env = closing(agentclient.make(real.address, env=name))
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(320)]
    env.reset(seed=0)
    play(env, actions[:20])
    snapshot, twin, future = env.snapshot(), closing(env.clone()), play(env, actions[20:])
    assert len(future) > 300, "no episode has ended"
    env.restore(snapshot)
    assert_same(play(env, actions[20:]), future)
    assert_same(play(twin, actions[20:]), future)


@pytest.mark.parametrize("name", ["CartPole-v1", "LunarLander-v3", "ALE/Breakout-v5", "Hopper-v5"])
def test_rendering_works_after_a_restore(real, closing, name):
    env = closing(agentclient.make(real.address, env=name, render_mode="rgb_array", timeout=60))
    env.reset(seed=0)
    snapshot, frame = env.snapshot(), env.render()
    env.restore(snapshot)
    assert_same(env.render(), frame)
    if name == "Hopper-v5":  # Mesa's software renderer has started threads by now.
        with pytest.raises(agentclient.RefusedError, match="set LP_NUM_THREADS=0"):
            env.snapshot()
    else:
        env.restore(env.snapshot())
        assert_same(env.render(), frame)


def test_the_remedy_for_mesas_threads_works(closing):
    remedy = {"LP_NUM_THREADS": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    with Server("--env=InvertedPendulum-v5", env=os.environ | remedy) as server:
        env = closing(agentclient.make(server.address, render_mode="rgb_array"))
        env.reset(seed=0)
        frame = env.render()
        env.restore(env.snapshot())
        assert_same(env.render(), frame)
