"""A library and a program against their twin in Python."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import agentclient
from tests.exact import assert_same, assert_same_batches, assert_same_episodes
from tests.sequences.checks import assert_same_as_stepping, sampled
from tests.servers import ROOT
from tests.simulators.twins import Walker, action, walkers


@pytest.mark.parametrize("form", ["library", "program", "once", "script"])
def test_a_single_environment_matches(simulators, transport, form):
    options = {"env": form, "transport": transport, "env_kwargs": {"length": 4}}
    with agentclient.make(simulators.address, render_mode="rgb_array", **options) as env:
        twin = Walker(length=4)
        assert_same(env.observation_space, twin.observation_space)
        assert_same(env.action_space, twin.action_space)
        assert_same_episodes(env, twin, 30, render_every=3)
        assert_same(env.reset(seed=0), twin.reset(seed=0))  # In the middle of an episode.


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("form", "workers"), [("library", 2), ("program", None), ("once", 1)])
def test_a_vector_matches(simulators, transport, form, workers, mode):
    options = {"env": form, "transport": transport, "workers": workers, "autoreset_mode": mode}
    with agentclient.make_vec(simulators.address, 3, **options) as envs:
        assert_same_batches(envs, twin := walkers(3, mode), 40)
        if mode is not AutoresetMode.DISABLED:
            assert_same_as_stepping(envs, twin, sampled(twin, 12))


def test_a_library_goes_between_its_own_loop_and_single_steps(simulators, closing):
    envs = closing(agentclient.make_vec(simulators.address, 4, env="library", workers=1))
    twins = [Walker(index) for index in range(4)]
    envs.reset(seed=0)
    ended = [not twin.reset(seed=seed) for seed, twin in enumerate(twins)]
    for turn in range(60):
        rows = [0, 1, 2, 3] if turn % 3 else [1, 2]
        envs.send(action(1, len(rows)), rows)
        positions = envs.recv(len(rows))[0]["position"]
        for position, row in zip(positions, rows, strict=True):
            result = twins[row].reset() if ended[row] else twins[row].step(action(1))
            ended[row] = any(result[2:4])
            assert_same(position, result[0]["position"])


def test_a_librarys_snapshot_holds_its_state_and_its_seeds(simulators, transport):
    with agentclient.make_vec(simulators.address, 4, env="library", transport=transport) as envs:
        envs.reset(seed=0)
        actions = sampled(envs, 30)
        envs.step_many(actions)
        moment, first = envs.snapshot(), [envs.step(each) for each in actions]
        envs.restore(moment)
        assert_same([envs.step(each) for each in actions], first)


def test_a_program_cannot_be_copied(simulators):
    with agentclient.make(simulators.address, env="program") as env:
        env.reset()
        with pytest.raises(agentclient.RefusedError, match=r"process|thread|socket"):
            env.snapshot()


def test_a_wrapper_in_python_applies_to_a_library(walker_files, closing):
    wrapper = gymnasium.wrappers.FlattenObservation
    server = closing(agentclient.launch(str(walker_files[0]), wrappers=[wrapper]))
    twin = gymnasium.vector.SyncVectorEnv([lambda at=at: wrapper(Walker(at)) for at in range(3)])
    assert_same_batches(closing(agentclient.make_vec(server.address, 3)), twin, 30)


def test_a_python_program_needs_only_the_one_file(closing, tmp_path):
    page = (ROOT / "docs/simulators.md").read_text()
    (tmp_path / "count.py").write_text(page.split("# count.py\n")[1].split("```")[0])
    server = closing(agentclient.launch(exec=f"{ROOT}/.venv/bin/python {tmp_path}/count.py"))
    env = closing(agentclient.make(server.address))
    assert_same(env.reset(seed=13), (np.array([3], np.float32), {}))
    assert [env.step(0)[1:3] for _ in range(3)] == [(-1, False), (-1, False), (-1, True)]
