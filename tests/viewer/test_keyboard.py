import gymnasium
import numpy as np
import pytest

import agentclient
from envviewer.keyboard import keyboard_for


@pytest.mark.parametrize(
    ("name", "keys", "action"),
    [
        ("CartPole-v1", [], None),
        ("CartPole-v1", ["ArrowLeft", "ArrowRight"], 1),
        ("MountainCar-v0", [], 1),
        ("FrozenLake-v1", ["ArrowUp"], 3),
        ("Taxi-v4", ["x", "5"], 5),
        ("Pendulum-v1", ["ArrowLeft"], [-2]),
        ("Hopper-v5", ["ArrowUp", "a"], [0, 1, -1]),
    ],
)
def test_keys_make_actions_of_the_space(name, keys, action):
    env = gymnasium.make(name)
    chosen = keyboard_for(env).action(keys)
    assert (chosen.tolist() if isinstance(action, list) else chosen) == action
    assert chosen is None or env.action_space.contains(chosen)


def test_keys_stay_within_a_box_that_is_open_on_one_side():
    env = gymnasium.Env()
    env.action_space = gymnasium.spaces.Box(5, np.inf, (2,))
    assert keyboard_for(env).action(["ArrowLeft", "ArrowUp"]).tolist() == [5, 6]


def test_an_atari_game_has_a_joystick():
    with (
        agentclient.launch("ale_py:ALE/Pong-v5") as server,
        agentclient.make(server.address) as env,
    ):
        action = keyboard_for(env).action([" ", "ArrowRight"])
        assert env.call("get_action_meanings")[action] == "RIGHTFIRE"
