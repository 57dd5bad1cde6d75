"""Tiny environments whose answer is known, learnt through a server."""

import os
import signal

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode

import agentclient
from agentclient.learn.collecting.collector import Collector
from agentclient.learn.runs.storage import load_policy
from agentclient.learn.settings import Settings
from agentclient.learn.training.loop import make_learner
from tests.fakes import QUIZZES, quiz_settings

both_modes = pytest.mark.parametrize("first_ready", [False, True], ids=["lock-step", "first-ready"])


@pytest.mark.parametrize(("observe", "act"), QUIZZES)
def test_ppo_learns_with_each_encoder_and_head(quizzes, tmp_path, observe, act):
    settings = quiz_settings(observe, act) | {"first_ready": observe == "dict" or act == "box"}
    summary = agentclient.train(
        f"{observe}-{act}", server=quizzes.address, out=tmp_path, **settings
    )
    assert summary["evaluation"]["min_return"] > 0.9


@both_modes
def test_reinforce_learns_too(quizzes, tmp_path, first_ready):
    settings = {"algo": "reinforce", "steps": 1500, "first_ready": first_ready}
    summary = agentclient.train(
        "discrete-multi_discrete", server=quizzes.address, out=tmp_path, **settings
    )
    assert summary["evaluation"]["min_return"] == 1


@both_modes
def test_a_value_reaches_one_over_one_minus_gamma_under_a_time_limit(server, tmp_path, first_ready):
    settings = {
        "rollout_steps": 16,
        "epochs": 4,
        "steps": 6000,
        "gamma": 0.8,
        "learning_rate": 0.01,
        "first_ready": first_ready,
    }
    settings |= {"normalize_rewards": False, "normalize_observations": False, "eval_episodes": 0}
    agentclient.train("endless", server=server.address, out=tmp_path, **settings)
    value = load_policy(tmp_path / "policy.safetensors").values(torch.ones(1, 1))
    assert value.item() == pytest.approx(5, abs=0.05)


def collector_for(envs):
    learner = make_learner(
        Settings(device="cpu"), envs.single_observation_space, envs.single_action_space
    )
    return Collector(envs, learner.policy, learner.generator, seed=0, steps=0)


@both_modes
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_rollout_has_true_final_observations_and_no_reset_steps(
    server, closing, mode, first_ready
):
    envs = closing(agentclient.make_vec(server.address, 3, env="Treadmill", autoreset_mode=mode))
    collector, transitions = collector_for(envs), 0
    for _ in range(3):  # Episodes, and reset steps, straddle rollouts.
        rollout = collector.first_ready(21) if first_ready else collector.steps_each(7)
        before, after = (rollout.observations[0][at, 0] for at in (rollout.at, rollout.next_at))
        assert (after == before + 1).all()
        assert (rollout.rewards == 1).all()
        assert (rollout.ended == (after == 3)).all()
        follows = ~rollout.cut[:-1]
        assert (np.diff(rollout.envs)[follows] == 0).all()
        assert (before[1:][follows] == after[:-1][follows]).all()
        transitions += len(before)
    assert collector.steps == transitions
    assert {(each.total_reward, each.length) for each in collector.take_episodes()} == {(3, 3)}


def test_a_step_lost_to_a_failure_is_not_trained_on(server, closing):
    options = {"on_failure": "restart", "autoreset_mode": AutoresetMode.SAME_STEP}
    envs = closing(agentclient.make_vec(server.address, 2, env="Gadget", workers=2, **options))
    collector = collector_for(envs)
    collector.steps_each(2)
    os.kill(envs.call("pid")[1], signal.SIGKILL)
    rollout = collector.steps_each(3)
    assert rollout.envs.tolist() == [0, 0, 0, 1, 1]
    assert rollout.observations[0][rollout.at, 0].tolist() == [2, 3, 4, 0, 1]
    assert [each.env for each in collector.take_episodes()] == [0]


def test_images_stay_bytes_and_the_raw_action_is_kept(quizzes, closing):
    def rollout(name):
        return collector_for(
            closing(agentclient.make_vec(quizzes.address, 2, env=name))
        ).steps_each(20)

    images = rollout("last-discrete").observations[1]
    assert (images.dtype, images.shape[1:]) == (np.uint8, (3, 36, 40))
    assert rollout("discrete-box").actions.abs().max() > 1  # Quiz asserts that it got them clipped.


def test_ppo_learns_on_a_native_vector(server, tmp_path):
    settings = {"steps": 20_000, "eval_episodes": 5}
    summary = agentclient.train("Native", server=server.address, out=tmp_path, **settings)
    assert summary["evaluation"]["mean_return"] > 60  # Chance scores 22.
