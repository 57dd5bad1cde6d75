import functools
import re

import gymnasium
import nativerl
import numpy as np
import pytest
import torch
from gymnasium import spaces

import agentclient
from agentclient.learn.runs.storage import load_policy
from tests import fakes
from tests.forked import run_forked
from tests.servers import ROOT

BOX = {"stype": "Box", "dtype": "float32", "shape": (4,)}
TWO = {"stype": "Discrete", "dtype": np.int64, "shape": (2,)}
ZEROS = np.zeros(4, np.float32)


def play(agent, env, episodes):
    env.reset(seed=0)
    for _ in range(episodes):
        observation, _ = env.reset()
        agent.reset(observation)
        done = False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
            done = terminated or truncated
            agent.update(reward, done, truncated=truncated, final_obs=observation)
        agent.episode_finish()


def test_the_example_loop_runs():
    result = run_forked(ROOT / "examples/native_reinforce.py", 1, 50)
    assert re.fullmatch(r"episode 50: running reward \d+\.\d\nunsolved\n", result.stdout), result


@pytest.mark.parametrize("paid", [0, 1])
def test_reinforce_learns_the_action_that_pays(paid):
    env = gymnasium.wrappers.TransformReward(fakes.Gadget(), lambda action: float(action == paid))
    agent = nativerl.RLWrapper(env.observation_space, env.action_space, gamma=0.0)
    play(agent, env, 200)
    assert [agent.predict([step, 0.5]) for step in range(5)] == [paid] * 5


def test_ppo_bootstraps_at_a_time_limit(tmp_path):
    env = fakes.endless()
    settings = {"gamma": 0.8, "rollout_steps": 64, "learning_rate": 0.01, "steps": 4500}
    agent = nativerl.RLWrapper(
        env.observation_space,
        env.action_space,
        algo="ppo",
        normalize_rewards=False,
        normalize_observations=False,
        **settings,
    )
    play(agent, env, 1500)
    agent.save(tmp_path / "policy")
    assert load_policy(tmp_path / "policy").values(torch.ones(1, 1)).item() == pytest.approx(
        5, abs=0.05
    )


def test_the_vector_form_learns_and_python_loads_its_policy(tmp_path):
    envs = gymnasium.vector.SyncVectorEnv([lambda: fakes.Quiz("discrete", "multi_discrete")] * 8)
    agent = nativerl.VectorRLWrapper(
        envs.single_observation_space, envs.single_action_space, 8, rollout_steps=16
    )
    observations, _ = envs.reset(seed=0)
    for _ in range(600):
        observations, *results = envs.step(agent.act(observations))
        agent.update(*results)
    assert agent.steps == 8 * 300  # Every other step was a reset.
    agent.save(tmp_path / "policy")
    for policy in (agent, agentclient.load(tmp_path / "policy")):
        assert [policy.predict(cue).tolist() for cue in (5, 6)] == [[1, 2], [2, 0]]


def test_a_seed_repeats_and_pythons_torch_is_left_alone(request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    state = torch.get_rng_state()

    def actions(seed):
        agent = nativerl.RLWrapper(BOX, TWO, seed=seed)
        with torch.no_grad():
            play(agent, gymnasium.make("CartPole-v1"), 3)
        return [agent.act(ZEROS) for _ in range(40)]

    assert actions(1) == actions(1) != actions(2)
    assert {type(each) for each in actions(1)} == {int}
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == 2


def test_exploration_is_uniform_and_decays():
    agent = nativerl.RLWrapper(BOX, TWO, epsilon=1.0, epsilon_decay=0.5, epsilon_min=0.2, dropout=0)
    decisive = np.full(4, 1e4, np.float32)
    assert len({agent.predict(decisive, deterministic=False) for _ in range(50)}) == 1
    assert 60 < sum(agent.act(decisive) for _ in range(200)) < 140
    seen = []
    for _ in range(3):
        play(agent, gymnasium.make("CartPole-v1"), 1)
        seen.append(agent.epsilon)
    assert seen == [0.5, 0.25, 0.2]


@pytest.mark.parametrize(
    "wrong", [np.zeros(3), np.zeros(5), np.zeros((1, 4)), 0.0, [], "abcd", None], ids=repr
)
def test_an_observation_of_the_wrong_shape_raises(wrong):
    agent = nativerl.RLWrapper(BOX, TWO)
    for method in (agent.reset, agent.act, agent.predict):
        with pytest.raises((ValueError, TypeError)):
            method(wrong)
    assert agent.act(np.zeros(8)[::2]) in (0, 1)


def test_other_misuse_raises():
    with pytest.raises(RuntimeError, match="needs an action first"):
        nativerl.RLWrapper(BOX, TWO).update(1.0, False)
    with pytest.raises(ValueError, match="did you mean learning_rate"):
        nativerl.RLWrapper(BOX, TWO, learning_rat=1)
    with pytest.raises(ValueError, match="a Text space"):
        nativerl.RLWrapper(spaces.Text(3), TWO)
    with pytest.raises(ValueError, match="stype is 'Box'"):
        nativerl.RLWrapper(BOX | {"stype": "Ball"}, TWO)
    with pytest.raises(ValueError, match="no valid network"):
        nativerl.RLWrapper(BOX, TWO | {"shape": (0,)})
    with pytest.raises(ValueError, match="for each environment"):
        nativerl.VectorRLWrapper(BOX, TWO, 2).update([1], [False], [False], {})


def test_an_agent_with_masks_takes_only_allowed_actions():
    agent = nativerl.RLWrapper(BOX, TWO, algo="ppo", action_mask=True, rollout_steps=8)
    agent.reset(ZEROS)
    for step in range(40):
        assert agent.act(ZEROS, action_mask=np.arange(2) == step % 2) == step % 2
        agent.update(1.0, False)
    assert agent.predict(ZEROS, action_mask=[False, True]) == 1
    with pytest.raises(ValueError, match="give it action_mask="):
        agent.act(ZEROS)
