"""`step_many` against as many calls of `step`."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import agentclient
from agentclient import sb3
from tests.conformance.test_vector import SCRIPTS
from tests.exact import assert_same
from tests.learn.tasks import TwoAims
from tests.sequences.checks import assert_as_steps, assert_same_as_stepping, sampled, sync
from tests.servers import Server, fake
from tests.strategies import any_spaces

AUTORESETS = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]


def reset_alike(*vectors):
    for envs in vectors:
        envs.reset(seed=3)
    return vectors


@pytest.mark.parametrize("last_only", [False, True])
@pytest.mark.parametrize("mode", AUTORESETS)
def test_a_vector_gives_the_results_of_as_many_steps(make_vec, mode, last_only):
    remote = make_vec("CartPole-v1", 5, autoreset_mode=mode, workers=3)
    remote, local = reset_alike(remote, sync("CartPole-v1", 5, mode))
    assert_same_as_stepping(remote, local, np.array(sampled(local, 60)), last_only)


@settings(max_examples=8, phases=[Phase.generate])
@given(any_spaces, any_spaces, st.sampled_from(AUTORESETS), st.booleans())
def test_generated_spaces_match(make_vec, script, observations, actions, mode, last_only):
    maker = script(observation_space=observations, action_space=actions, echo=True)
    local = SyncVectorEnv([maker] * 3, autoreset_mode=mode)
    with make_vec("Scripted", 3, autoreset_mode=mode, workers=2) as remote:
        assert_same_as_stepping(*reset_alike(remote, local), sampled(local, 7), last_only)


@pytest.mark.parametrize("name", SCRIPTS)
def test_unusual_results_match(make_vec, script, name):
    local = SyncVectorEnv([script(**SCRIPTS[name])] * 4, autoreset_mode="SameStep")
    remote = make_vec("Scripted", 4, autoreset_mode="SameStep", workers=2)
    assert_same_as_stepping(*reset_alike(remote, local), sampled(local, 6))


def test_each_steps_actions_keep_their_types(make_vec, script):
    local = SyncVectorEnv([script(action_space=spaces.Box(-1, 1, (1,)), echo=True)] * 3)
    column = np.full((3, 1), 0.1)
    actions = [column, column.astype(np.float32), column.tolist(), (1, 2, 3)]
    assert_same_as_stepping(*reset_alike(make_vec("Scripted", 3, workers=2), local), actions)


def test_a_native_vector_matches(make_vec):
    many, other = reset_alike(make_vec("Native", 4), make_vec("Native", 4))
    assert_same_as_stepping(many, other, sampled(other, 40))


def test_vector_rewards_match():
    with agentclient.launch(TwoAims) as server:
        many, other = (agentclient.make_vec(server.address, 3, workers=2) for _ in range(2))
        assert_same_as_stepping(*reset_alike(many, other), sampled(other, 5))


def test_several_servers_match(server, transport):
    with (
        Server("--env=CartPole-v1") as second,
        agentclient.make_vec(
            [server.address, second.address], 5, env="CartPole-v1", transport=transport
        ) as remote,
    ):
        assert len({*remote.addresses}) == 2
        local = sync("CartPole-v1", 5)
        assert_same_as_stepping(*reset_alike(remote, local), sampled(local, 40))


def test_without_autoreset_a_step_past_the_end_is_refused_by_number(make_vec):
    (envs,) = reset_alike(make_vec("Gadget", 2, autoreset_mode="Disabled", workers=2))
    assert envs.step_many([[0, 1]] * 5).terminated.tolist() == [[False] * 2] * 4 + [[True] * 2]
    envs.reset()
    with pytest.raises(agentclient.RefusedError, match=r"at step 5 .* autoreset is off") as raised:
        envs.step_many([[0, 1]] * 6)
    assert raised.value.step == 5


@pytest.mark.parametrize("last_only", [False, True])
def test_a_single_environment_stops_at_its_episodes_end(make, last_only):
    remote, local = reset_alike(make("CartPole-v1"), gymnasium.make("CartPole-v1"))
    results = [local.step(1)]
    while not results[-1][2]:
        results.append(local.step(1))
    steps = remote.step_many([1] * 100, observations="last" if last_only else "all")
    assert_as_steps(steps, results, local.observation_space, last_only)
    assert steps.actions == [1] * len(results)
    assert_same(remote.reset(), local.reset())


@settings(max_examples=6, phases=[Phase.generate])
@given(any_spaces, any_spaces)
def test_a_single_environments_values_keep_their_types(make, script, observations, actions):
    local = script(observation_space=observations, action_space=actions, echo=True, length=9)()
    with make("Scripted") as remote:
        reset_alike(remote, local)
        given = sampled(local, 4)
        assert_as_steps(remote.step_many(given), [*map(local.step, given)], observations)


def test_the_gymnasium_drop_in_matches(closing):
    makers = [lambda: gymnasium.make("CartPole-v1")] * 3
    ours, local = reset_alike(closing(agentclient.AsyncVectorEnv(makers)), SyncVectorEnv(makers))
    assert_same_as_stepping(ours, local, sampled(local, 40))
    ours.step_async([0] * 3)
    with pytest.raises(gymnasium.error.AlreadyPendingCallError):
        ours.step_many([[0] * 3])


@pytest.mark.parametrize("is_drop_in", [False, True])
def test_the_sb3_vectors_match(server, closing, is_drop_in):
    makers = [lambda: gymnasium.make("CartPole-v1")] * 3
    if is_drop_in:
        ours, theirs = sb3.SubprocVecEnv(makers, "fork"), SubprocVecEnv(makers, "fork")
    else:
        ours, theirs = sb3.RemoteVecEnv(server.address, 3, env="CartPole-v1"), DummyVecEnv(makers)
    for envs in (closing(ours), closing(theirs)):
        envs.seed(1)
        envs.reset()
    actions = np.random.default_rng(0).integers(2, size=(50, 3))
    steps = ours.step_many(actions)
    *arrays, infos = zip(*map(theirs.step, actions), strict=True)
    assert_same([steps.observations, steps.rewards, steps.dones], [*map(np.array, arrays)])
    assert_same(steps.infos, [*infos])
    assert_same(ours.reset_infos, theirs.reset_infos)


def test_the_result_outlives_its_vector_and_can_be_pickled(make_vec):
    (envs,) = reset_alike(make_vec("Puppet", 3, autoreset_mode="SameStep", workers=2))
    steps = envs.step_many(np.zeros((5, 3), int))
    envs.close()
    for each in (steps, pickle.loads(pickle.dumps(steps))):
        assert each.info_of(1, 2) == {"t": 2, "half": 0.5}
        assert each.info_of(4, 2)["final_info"]["t"] == each.infos[4]["final_info"]["t"][2] == 5


@pytest.mark.parametrize(
    ("actions", "options", "why"),
    [
        ([], {}, "at least one step"),
        ({"arm": [0]}, {}, "a list or an array"),
        (np.array(1), {}, "at least one step"),
        ([[0, 0], [0]], {}, r"in actions\[1\]: expected 2 actions"),
        ([[0, 0]], {"observations": "first"}, "'all' or 'last'"),
    ],
)
def test_a_mistake_is_refused_before_anything_moves(make_vec, actions, options, why):
    (envs,) = reset_alike(make_vec("Gadget", 2, workers=1))
    with pytest.raises(agentclient.RefusedError, match=why):
        envs.step_many(actions, **options)
    assert envs.step([0, 0])[0][:, 0].tolist() == [1, 1]


@pytest.fixture(scope="module")
def small(folder):
    flags = [f"--env={fake('Scripted')}", f"--env-kwarg=path={folder / 'script'}"]
    with Server(*flags, "--max-message-mb=1") as started:
        yield started


def test_past_the_size_limit_nothing_moves_unless_only_the_last_travels(
    server, small, script, transport
):
    local = SyncVectorEnv([script(observation_space=spaces.Box(0, 255, (100, 1000), np.uint8))])
    with agentclient.make_vec(small.address, 1, transport=transport) as remote:
        reset_alike(remote, local)
        with pytest.raises(agentclient.RefusedError, match="--max-message-mb"):
            remote.step_many([[0]] * 20)
        assert_same_as_stepping(remote, local, [[0]] * 20, last_only=True)


def test_infos_past_the_size_limit_come_in_several_messages(server, small, script, transport):
    local = SyncVectorEnv([script(infos=[{"log": "x" * 100_000}])] * 2)
    with agentclient.make_vec(small.address, 2, transport=transport) as remote:
        assert_same_as_stepping(*reset_alike(remote, local), [[0, 1]] * 25)
