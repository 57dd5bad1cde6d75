import gymnasium
import numpy as np
import pytest

import agentclient
from tests.exact import assert_same


def test_a_single_environments_attributes_and_methods_are_in_reach(make):
    env = make("Gadget")
    env.reset()
    env.set_attr("level", np.int8(10))
    assert_same(env.get_attr("level"), np.int8(10))
    assert env.call("add", 1, b=2) == 13
    assert_same(env.call("action_masks"), np.array([True, True]))
    assert_same(env.get_attr("observation_space"), env.observation_space)


def test_wrappers_on_top_reach_the_real_environment(make):
    env = gymnasium.wrappers.TimeLimit(make("Gadget"), 9)
    env.set_wrapper_attr("level", 5)
    assert (env.get_wrapper_attr("level"), env.get_wrapper_attr("add")(1)) == (5, 6)
    assert env.has_wrapper_attr("add")
    assert not env.has_wrapper_attr("subtract")


def test_a_vectors_attributes_are_set_together_or_one_by_one(make_vec):
    envs = make_vec("Gadget", 3)
    envs.set_attr("level", 7)
    assert envs.get_attr("level") == (7, 7, 7)
    envs.set_attr("level", [1, 2, 3])
    assert envs.call("add", 10) == (11, 12, 13)


def test_only_the_call_that_goes_wrong_fails(make_vec):
    envs = make_vec("Gadget", 2, on_failure="restart")
    envs.reset()
    with pytest.raises(AttributeError, match="environment 0 has no attribute 'nothing'") as missing:
        envs.get_attr("nothing")
    assert isinstance(missing.value, agentclient.RemoteError)
    with pytest.raises(
        agentclient.EnvRaisedError, match="failed in fail: KeyError: 'no such level'"
    ):
        envs.call("fail")
    with pytest.raises(agentclient.EnvRaisedError, match="function is not plain data"):
        envs.call("get_function")
    with pytest.raises(agentclient.RefusedError, match="cannot send the value for level"):
        envs.set_attr("level", print)
    assert envs.step([1, 1])[1].tolist() == [1, 1]
    assert envs.restarts == 0


def test_private_attributes_are_out_of_reach(make):
    env = make("Gadget")
    for attempt in (
        lambda: env.get_attr("_secret"),
        lambda: env.set_attr("_secret", 1),
        lambda: env.get_attr("__class__"),
        lambda: env.get_attr("unwrapped._secret"),
        lambda: env.call("get_wrapper_attr", "_secret"),
        lambda: env.call("set_wrapper_attr", "_secret", 1),
    ):
        with pytest.raises(agentclient.RefusedError, match=r"is private|not the name"):
            attempt()


def test_an_assigned_generator_reaches_the_real_environment(make):
    env = make("CartPole-v1")
    env.np_random = np.random.default_rng(5)
    assert_same(env.reset(), gymnasium.make("CartPole-v1").reset(seed=5))
