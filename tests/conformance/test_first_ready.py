import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import agentclient
from tests import fakes
from tests.exact import assert_same


def test_a_slow_environment_does_not_hold_up_the_rest(make_vec):
    envs = make_vec("Gadget", 4, workers=4)
    envs.set_attr("delay", [0, 3, 0, 0])
    envs.reset()
    envs.send([1] * 4)
    for _ in range(20):
        *_, ids = envs.recv(min_envs=3)
        assert ids.tolist() == [0, 2, 3]
        envs.send([1] * 3, ids)
    assert envs.recv(min_envs=4)[0][1, 0] == 1


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_each_environment_has_its_lock_step_trajectory_in_any_order(make_vec, script, mode):
    maker = script(echo=True)
    twins = [SyncVectorEnv([maker], autoreset_mode=mode) for _ in range(5)]
    for seed, twin in enumerate(twins):
        twin.reset(seed=seed)
    envs = make_vec("Scripted", 5, workers=2, autoreset_mode=mode)
    envs.reset(seed=0)
    random, expected = np.random.default_rng(0), {}
    for _ in range(100):
        # One at a time, so that some go to a worker that is busy.
        for env in random.permutation([env for env in range(5) if env not in expected])[:3]:
            action = random.integers(3, size=1)
            envs.send(action, [env])
            expected[env] = twins[env].step(action)
        *arrays, infos, ids = envs.recv()
        for at, env in enumerate(ids):
            *twin_arrays, twin_infos = expected.pop(env)
            assert_same([each[at] for each in arrays], [each[0] for each in twin_arrays])
            assert_same(infos["given"][at], twin_infos["given"][0])
            if "final_obs" in twin_infos:
                assert_same(infos["final_obs"][at], twin_infos["final_obs"][0])


def test_actions_follow_their_ids(make_vec):
    envs = make_vec("Gadget", 4, workers=1)
    envs.reset()
    envs.send(np.array([1, 0, 0, 1]), [3, 1, 2, 0])
    _, rewards, *_, ids = envs.recv(4)
    assert dict(zip(ids, rewards, strict=True)) == {3: 1, 1: 0, 2: 0, 0: 1}


def test_misuse_is_refused_and_the_session_goes_on(make_vec):
    envs = make_vec("Gadget", 3)
    envs.reset()
    with pytest.raises(agentclient.RefusedError, match="would wait for ever"):
        envs.recv()
    for ids in ([0, 0], [0, 3], [-1, 0], [0.0, 1.0]):
        with pytest.raises(agentclient.RefusedError, match="environment ids must be"):
            envs.send([0, 0], ids)
    envs.send([0], [1])
    for again in (lambda: envs.send([0], [1]), lambda: envs.step([0] * 3)):
        with pytest.raises(agentclient.RefusedError, match="environment 1 has an action already"):
            again()
    assert envs.get_attr("steps_taken") == (0, 1, 0)
    assert envs.recv()[-1].tolist() == [1]


def test_a_reset_drops_only_the_results_of_the_environments_that_it_resets(make_vec):
    envs = make_vec("Gadget", 2, workers=1)
    envs.reset(seed=0)
    envs.send([1, 1])
    envs.reset(options={"reset_mask": np.array([True, False])})
    assert envs.recv()[-1].tolist() == [1]
    envs.send([1, 1])
    assert_same(envs.reset(seed=3), SyncVectorEnv([fakes.Gadget] * 2).reset(seed=3))
    assert envs.step([0, 0])[0][:, 0].tolist() == [1, 1]
