"""PettingZoo's two interfaces, and MO-Gymnasium's vector rewards."""

import functools
import importlib

import mo_gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.vector import AutoresetMode
from mo_gymnasium.wrappers.vector import MOSyncVectorEnv
from pettingzoo import test as pettingzoo_tests

import agentclient
from tests.exact import assert_same, assert_same_episodes
from tests.servers import ROOT, Server

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

PARALLEL = {
    "spread": "mpe2.simple_spread_v4:parallel_env",
    "mortal": "tests.conformance.mortals:Mortals",
    "generated": "pettingzoo.test.example_envs.generated_agents_parallel_v0:parallel_env",
}
AEC = {
    "tictactoe": "pettingzoo.classic.tictactoe_v3:env",
    "spread_aec": "mpe2.simple_spread_v4:env",
    "mortal_aec": "tests.conformance.mortals:in_turns",
}
TREASURE = "deep-sea-treasure-v0"


@pytest.fixture(scope="module")
def server():
    flags = [f"--env={name}={spec}" for name, spec in (PARALLEL | AEC).items()]
    flags += [f"--env=mo_gymnasium:{TREASURE}", f"--env=linear=mo_gymnasium:{TREASURE}"]
    flags += ["--wrapper=mo_gymnasium.wrappers:LinearReward"]
    with Server(*flags, cwd=ROOT) as started:
        yield started


@pytest.fixture
def remote(server, transport, closing):
    def remote(name, **options):
        make = agentclient.make_parallel if name in PARALLEL else agentclient.make_aec
        return closing(make(server.address, env=name, transport=transport, **options))

    return remote


def local(name, **options):
    module, _, factory = (PARALLEL | AEC)[name].partition(":")
    return getattr(importlib.import_module(module), factory)(**options)


def play(env, seed=None, steps=40):
    """All that can be seen of it. Actions depend on nothing but the step and the mask."""
    seen = [] if seed is None else [env.reset(seed=seed)]
    for step in range(steps):
        if not env.agents:
            seen.append(env.reset(seed=step))
        if isinstance(env, pettingzoo.ParallelEnv):
            seen.append(env.step({agent: step % env.action_space(agent).n for agent in env.agents}))
        else:
            observation, _, terminated, truncated, _ = last = env.last()
            mask = observation["action_mask"] if isinstance(observation, dict) else [1, 1]
            legal = np.flatnonzero(mask)
            seen.append((env.agent_selection, last, dict(env.rewards)))
            env.step(None if terminated or truncated else legal[step % len(legal)])
        seen.append(list(env.agents))
    return seen


def plain(value):
    """A defaultdict arrives as a dict."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


@pytest.mark.parametrize("name", ["spread", "mortal", *AEC])
def test_trajectories_equal_the_local_ones(remote, name):
    env, twin = remote(name), local(name)
    assert_same(play(env, seed=3), plain(play(twin, seed=3)))
    assert env.possible_agents == twin.possible_agents
    for agent in twin.possible_agents:
        assert_same(env.observation_space(agent), twin.observation_space(agent))
        assert_same(env.action_space(agent), twin.action_space(agent))


@pytest.mark.parametrize("name", PARALLEL)
def test_pettingzoos_own_tests_pass_in_parallel(remote, name):
    pettingzoo_tests.parallel_api_test(remote(name), num_cycles=30)
    if name != "generated":  # It seeds its late agents' spaces itself, and ours are copies.
        pettingzoo_tests.parallel_seed_test(functools.partial(remote, name), num_cycles=30)


@pytest.mark.parametrize("name", AEC)
def test_pettingzoos_own_tests_pass_in_turns(remote, name):
    pettingzoo_tests.api_test(remote(name), num_cycles=30)
    pettingzoo_tests.seed_test(functools.partial(remote, name), num_cycles=30)


def test_state_and_frames_arrive_or_are_not_implemented(remote):
    env, twin = (make("spread", render_mode="rgb_array") for make in (remote, local))
    env.reset(seed=0), twin.reset(seed=0)
    assert_same((env.state(), env.state_space), (twin.state(), twin.state_space))
    assert_same(env.render(), twin.render())
    with pytest.raises(NotImplementedError):
        remote("mortal").state()


@pytest.mark.parametrize("name", ["mortal", "tictactoe"])
def test_snapshots_and_clones_cover_the_agents(remote, closing, name):
    play(env := remote(name), seed=0, steps=3)
    snapshot, twin, future = env.snapshot(), closing(env.clone()), play(env)
    env.restore(snapshot)
    assert_same(play(env), future)
    assert_same(play(twin), future)


def test_an_error_brings_its_traceback(remote):
    (env := remote("mortal")).reset()
    with pytest.raises(agentclient.EnvRaisedError, match=r"(?s)KeyError.*mortals\.py"):
        env.step({})


@pytest.mark.parametrize(
    ("make", "name", "right"),
    [
        ("make", "spread", "make_parallel or make_parallel_vec"),
        ("make_vec", "tictactoe", "make_aec"),
        ("make_aec", "spread", "make_parallel or make_parallel_vec"),
        ("make_parallel", "tictactoe", "make_aec"),
        ("make_parallel", TREASURE, "make or make_vec"),
    ],
)
def test_the_wrong_function_names_the_right_one(server, make, name, right):
    with pytest.raises(agentclient.RefusedError, match=f"open it with {right}$"):
        getattr(agentclient, make)(server.address, env=name)


def test_a_single_environment_gives_its_vector_rewards_as_they_are(make):
    env, twin = make(TREASURE), mo_gymnasium.make(TREASURE)
    assert_same(env.reward_space, twin.unwrapped.reward_space)
    assert_same_episodes(env, twin, 40)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_vector_batches_rewards_by_the_reward_space(make_vec, workers):
    envs = make_vec(TREASURE, 3, workers=workers)
    twin = MOSyncVectorEnv([lambda: mo_gymnasium.make(TREASURE)] * 3)
    assert_same(envs.reward_space, twin.reward_space)
    envs.reset(seed=0), twin.reset(seed=0)
    for actions in [[1, 1, 1]] * 4 + [[1, 3, 3], [1, 1, 3]] * 4:  # At first, all end together.
        assert_same(envs.step(np.array(actions))[:4], twin.step(np.array(actions))[:4])
    envs.send([3], [2])
    assert envs.recv()[1].shape == (1, 2)


def test_rewards_that_a_wrapper_has_made_one_number_stay_so(make_vec):
    envs = make_vec("linear", 2, autoreset_mode=AutoresetMode.SAME_STEP)
    envs.reset()
    assert envs.step([1, 1])[1].shape == (2,)
