"""Real releases of gym on a real Python 3.8, against what they give there."""

import os
import pickle
import subprocess

import numpy as np
import pytest

import agentclient
from tests.exact import assert_same
from tests.servers import ROOT

pytestmark = pytest.mark.extended

OLD = ROOT / ".venv-gym"  # `make test-all` sets it up.
SOURCE = """
import inspect, pickle, sys
import numpy as np
import {package} as gym

class Nested(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        inner = gym.spaces.Tuple([gym.spaces.Discrete(2), gym.spaces.MultiBinary(2)])
        self.observation_space = gym.spaces.Dict(state=env.observation_space, inner=inner)
    def observation(self, state):
        return {{"inner": (int(state[0] > 0), (state[2:] > 0).astype("int8")), "state": state}}
    def step(self, action):
        result = super().step(action)
        result[-1].update(contacts=np.arange(2), name="pole")
        return result
    def render(self, *modes, **options):
        return np.full((2, 3, 3), 7, "uint8")

def make(limit, **options):
    return Nested(gym.wrappers.TimeLimit(gym.make("CartPole-v1", **options).unwrapped, limit))

if __name__ == "__main__":
    env, states, ends = make(12), [], []
    if "seed" in inspect.signature(env.unwrapped.reset).parameters:
        env.reset(seed=3)
    else:
        env.seed(3), env.reset()
    for step in range(80):
        observation, _, *flags, info = env.step(step % 2 if step < 40 else 1)
        states.append(observation["state"].tolist())
        ends.append((any(flags), bool(info.get("TimeLimit.truncated", flags[1:] == [True]))))
        if any(flags):
            env.reset()
    pickle.dump((states, ends), sys.stdout.buffer)
"""


@pytest.mark.parametrize("release", ["gym", "gym==0.23.1", "gym==0.26.2", "gymnasium==0.29.1"])
def test_an_old_release_gives_the_trajectories_that_it_gives_there(
    release, tmp_path, monkeypatch, closing
):
    (file := tmp_path / "old.py").write_text(SOURCE.format(package=release.partition("=")[0]))
    monkeypatch.setenv("PYTHONPATH", str(OLD / "versions" / release))
    there = subprocess.run([OLD / "bin/python", file], stdout=subprocess.PIPE, check=True)
    states, ends = pickle.loads(there.stdout)
    assert {*ends} == {(False, False), (True, False), (True, True)}

    # The server must not import the old release.
    monkeypatch.delenv("PYTHONPATH")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={OLD}/versions/{release} exec {OLD}/bin/python "$@"')
    os.chmod(python, 0o755)  # noqa: PTH101
    server = closing(agentclient.launch(f"{file}:make", env_kwargs={"limit": 12}, python=python))
    env = closing(agentclient.make(server.address, render_mode="rgb_array"))
    env.reset(seed=3)
    for step in range(80):
        observation, _, terminated, truncated, info = env.step(step % 2 if step < 40 else 1)
        assert observation in env.observation_space
        assert observation["state"].tolist() == states[step]
        assert (terminated or truncated, truncated) == ends[step]
        if terminated or truncated:
            env.reset()
    assert_same((info["contacts"], info["name"]), (np.arange(2), "pole"))
    assert_same(env.render(), np.full((2, 3, 3), 7, np.uint8))


def test_an_old_id_trains_and_an_old_exception_brings_its_traceback(tmp_path, closing):
    summary = agentclient.train("CartPole-v0", python=OLD, steps=512, num_envs=2, out=tmp_path)
    assert summary["evaluation"]["episodes"] > 0
    env = closing(agentclient.make(closing(agentclient.launch("CartPole-v0", python=OLD)).address))
    assert env.spec.max_episode_steps == 200
    env.reset()
    with pytest.raises(agentclient.EnvRaisedError, match="AssertionError") as caught:
        env.step(5)
    assert "cartpole.py" in caught.value.remote_traceback
