"""`agentclient.make_vec` against SyncVectorEnv."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import agentclient
from tests import fakes
from tests.exact import assert_same, assert_same_batches
from tests.strategies import any_spaces


def sync(env_id, count, mode=AutoresetMode.NEXT_STEP):
    return SyncVectorEnv([lambda: gymnasium.make(env_id)] * count, autoreset_mode=mode)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_matches_for_any_number_of_workers(make_vec, mode, workers):
    remote = make_vec("CartPole-v1", 5, autoreset_mode=mode, workers=workers)
    local = sync("CartPole-v1", 5, mode)
    assert_same(
        (remote.observation_space, remote.action_space),
        (local.observation_space, local.action_space),
    )
    assert_same(remote.metadata, local.metadata)
    assert_same_batches(remote, local, 100)


@settings(max_examples=12, phases=[Phase.generate])  # Shrinking would open hundreds of sessions.
@given(any_spaces, any_spaces, st.sampled_from(AutoresetMode))
def test_generated_spaces_match(make_vec, script, observation_space, action_space, mode):
    maker = script(observation_space=observation_space, action_space=action_space, echo=True)
    with make_vec("Scripted", 3, autoreset_mode=mode, workers=1) as remote:
        assert_same_batches(remote, SyncVectorEnv([maker] * 3, autoreset_mode=mode), 10)


SCRIPTS = {
    "the same numbers from all": {
        "infos": [{"x": np.float64(n), "n": n, "f": np.float32(n), "on": n > 1} for n in range(3)]
    },
    "infos that come and go": {
        "infos": [
            {"n": 1, "mask": np.ones(2, np.int8), "deep": {"a": 0.5, "none": None}},
            {"text": "hi", "pair": (1, 2), "flag": np.True_, "colour": fakes.Colour.RED, 4: []},
            {"n": 2.0, "deep": {}},
            {"n": 3},
        ],
    },
    "other dtypes": {
        "observations": [np.array([0.1, np.nan]), [1, 2], np.array([7, 8], np.float32)],
        "rewards": [1, np.float32(0.1), True],
        "flags": [(0, np.False_), (0, 0), (1, None)],
    },
    "a custom space": {"observation_space": fakes.Words(), "action_space": fakes.Words()},
    "a batch past 4 MB": {"observation_space": spaces.Box(0, 255, (1200, 1000), np.uint8)},
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_batches_match(make_vec, script, name):
    mode = AutoresetMode.SAME_STEP
    local = SyncVectorEnv([script(**SCRIPTS[name])] * 4, autoreset_mode=mode)
    assert_same_batches(make_vec("Scripted", 4, autoreset_mode=mode), local, 10)


def test_actions_keep_the_types_that_gymnasium_would_pass(make_vec, script):
    local = SyncVectorEnv([script(action_space=spaces.Box(-1, 1, (1,)), echo=True)] * 3)
    column = np.full((3, 1), 0.1)
    actions = [
        column,
        column.astype(np.float32),
        column.tolist(),
        (1, 2, 3),
        list(column),
        column[:, 0],
    ]
    assert_same_batches(make_vec("Scripted", 3), local, 6, actions)


def test_seed_lists_and_options_are_forwarded(make_vec, script):
    local, remote = SyncVectorEnv([script(echo=True)] * 3), make_vec("Scripted", 3)
    mask = np.array([True, False, True])
    for seed, options in [
        (0, None),
        ([2**100, None, 0], {"a": (1,)}),
        (9, {"reset_mask": mask, "b": 1}),
    ]:
        assert_same(
            *(envs.reset(seed=seed, options=options and {**options}) for envs in (remote, local))
        )
    assert_same(remote.np_random_seed, local.np_random_seed)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([1, 1 / 3], np.array([1, 1 / 3])),
        ([True, 2], np.array([1, 2])),
        ([2**60 + 1, 0.5], np.array([2**60 + 1, 0.5], object)),
        ([1, "one"], np.array([1, "one"], object)),
        ([1, None], np.array([1, None], object)),
        ([1, 2**70], np.array([1, 2**70], object)),
        ([np.ones(1), np.ones(2)], np.array([np.ones(1), np.ones(2)], object)),
    ],
    ids=repr,
)
def test_an_info_is_promoted_where_gymnasium_would_lose_it(server, script, found, expected):
    script(infos=[{"v": each} for each in found])
    with agentclient.make_vec(server.address, 2, env="Scripted", workers=1) as envs:
        assert_same(envs.reset(seed=0)[1]["v"], expected)


def test_rewards_of_shape_one_are_numbers(make_vec, script):
    script(rewards=[np.array([0.5]), 2])
    envs = make_vec("Scripted", 2, workers=1)
    envs.reset(seed=0)
    assert_same(envs.step([0, 0])[1], np.array([2, 0.5]))


def test_a_final_observation_survives_an_environment_that_reuses_its_buffer(make_vec):
    envs = make_vec("Reuser", 2, autoreset_mode=AutoresetMode.SAME_STEP)
    envs.reset()
    for action in range(3):
        observations, rewards, _, _, infos = envs.step(np.full((2, 1), action, np.float32))
    assert (observations[0], infos["final_obs"][0], infos["final_info"]["buffer"][0]) == (0, 3, 3)
    assert rewards[0] == 1  # The action that it kept.


def test_results_are_copies_unless_views_are_asked_for(make_vec):
    for copy in (True, False):
        envs = make_vec("Gadget", 2, copy=copy)
        first, _ = envs.reset()
        assert np.shares_memory(first, envs.step([0, 0])[0]) != copy


def test_gymnasiums_vector_wrappers_work_on_top(make_vec):
    def wrap(envs):
        return wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.ClipAction(envs)))

    actions = [np.full((3, 1), 5, np.float32)]
    assert_same_batches(
        wrap(make_vec("Pendulum-v1", 3)), wrap(sync("Pendulum-v1", 3)), 210, actions
    )


def test_malformed_requests_are_refused_before_any_environment_moves(make_vec):
    envs = make_vec("Gadget", 4, autoreset_mode=AutoresetMode.DISABLED)
    with pytest.raises(agentclient.RefusedError, match="environment 0 needs a reset"):
        envs.step([0] * 4)
    envs.reset()
    for actions in ([0] * 3, np.zeros(5, int), 0, None, [0, 0, 0, object()]):
        with pytest.raises(agentclient.RefusedError, match=r"expected 4 actions|cannot send"):
            envs.step(actions)
    with pytest.raises(agentclient.RefusedError, match="expected 4 seeds"):
        envs.reset(seed=[1, 2])
    with pytest.raises(agentclient.RefusedError, match="reset_mask"):
        envs.reset(options={"reset_mask": [True] * 4})
    assert envs.get_attr("steps_taken") == (0,) * 4

    envs.set_attr("length", [9, 9, 9, 1])
    envs.step([0] * 4)
    with pytest.raises(agentclient.RefusedError, match="environment 3 has ended its episode"):
        envs.step([0] * 4)
    assert envs.get_attr("steps_taken") == (1,) * 4


@pytest.mark.parametrize(
    ("odd_one", "complaint"),
    [
        ({"arm": np.zeros(1)}, r"observation\['arm'\].*shape is \(1,\) and not \(2,\)"),
        ({}, r"no observation\['arm'\]"),
    ],
)
def test_a_misshapen_observation_names_its_environment_and_field(
    make_vec, script, odd_one, complaint
):
    space = spaces.Dict(arm=spaces.Box(0, 1, (2,)))
    script(observation_space=space, observations=[space.sample()] * 3 + [odd_one])
    with pytest.raises(agentclient.EnvRaisedError, match=f"environment 3 .*{complaint}"):
        make_vec("Scripted", 4).reset(seed=0)


def test_changing_spaces_in_a_vector_is_a_clear_error(make_vec, script, folder):
    script()
    envs = make_vec("Scripted", 2)
    envs.reset(options={"script": str(folder / "script")})  # Equal spaces, made anew.
    script(observation_space=spaces.Box(-2, 2, (2,)))
    with pytest.raises(agentclient.EnvRaisedError, match="environment 0 has changed its spaces"):
        envs.reset(options={"script": str(folder / "script")})


def test_isolate_gives_each_environment_a_process(make_vec):
    assert len(set(make_vec("Isolated", 3, workers=1).call("pid"))) == 3
    assert len(set(make_vec("Gadget", 3, workers=1).call("pid"))) == 1


@pytest.mark.parametrize("size", [100_001, 750_001])
@pytest.mark.parametrize("infos", [{}, {"text": "beside the frame"}])
def test_frames_larger_than_a_sockets_buffers_match(make_vec, script, size, infos):
    local = script(observation_space=spaces.Box(0, 2**31 - 1, (size,), np.int64), infos=[infos])
    remote = make_vec("Scripted", 3, workers=2)
    assert_same_batches(remote, SyncVectorEnv([local] * 3), 4)


def test_a_native_vectors_rewards_keep_their_type_from_step_to_step(transport, closing):
    class Fickle(CartPoleVectorEnv):
        types = [np.float32, np.float32, np.int32, np.float64, np.uint8]

        def step(self, action):
            observations, rewards, *flags, _ = super().step(action)
            infos = {"action": action} if action[0] else {}
            self.types = [*self.types[1:], self.types[0]]
            return observations, (2.7 * rewards).astype(self.types[0]), *flags, infos

    server = closing(agentclient.launch(Fickle, native_vector=True))
    remote = closing(agentclient.make_vec(server.address, 3, transport=transport))
    assert_same_batches(remote, Fickle(3), 50)


def test_a_native_vector_matches_the_same_in_process(make_vec, make):
    remote = make_vec("Native", 64)
    assert_same_batches(remote, gymnasium.make_vec("CartPole-v1", 64, "vector_entry_point"), 100)
    assert remote.get_attr("gravity")[0] == 9.8
    with pytest.raises(agentclient.RefusedError, match="only reset all"):
        remote.reset(options={"reset_mask": np.arange(64) < 3})
    with pytest.raises(agentclient.RefusedError, match="only the autoreset mode NEXT_STEP"):
        make_vec("Native", 2, autoreset_mode=AutoresetMode.SAME_STEP)
    with pytest.raises(agentclient.RefusedError, match="open it with make_vec"):
        make("Native")
