"""Collecting in the workers, against collecting step by step."""

import signal
import subprocess

import gymnasium
import pytest
import torch

import agentclient
from agentclient.learn.collecting.collector import Collector
from agentclient.learn.settings import Settings
from agentclient.learn.training.loop import make_learner
from tests.exact import assert_same
from tests.forked import run_learner
from tests.servers import BIN, ROOT, Server, assert_succeeds, eventually, fake


class WithoutRollouts(gymnasium.vector.VectorWrapper):
    pass


def collect(envs):
    """With a policy so sure of itself that no noise changes an action."""
    settings = Settings(log_std=-100.0, num_envs=envs.num_envs)
    learner = make_learner(settings, envs.single_observation_space, envs.single_action_space)
    if learner.policy.architecture.output.counts:
        learner.policy.actor[-1].weight.data *= 1e12
    collector = Collector(envs, learner.policy, learner.generator, seed=0, steps=0)
    found = []
    for _ in range(3):
        rollout = collector.steps_each(90)._asdict()
        (seen,) = rollout.pop("observations")
        rollout |= {name: seen[rollout[name]] for name in ("at", "next_at")}
        found.append(
            {k: v.numpy(force=True) if torch.is_tensor(v) else v for k, v in rollout.items()}
        )
    return (
        found,
        collector.steps,
        [episode[:2] + episode[3:] for episode in collector.take_episodes()],
    )


@pytest.mark.parametrize(
    ("env", "mode"),
    [("CartPole-v1", "SameStep"), ("Pendulum-v1", "SameStep"), ("Native", "NextStep")],
)
def test_the_update_gets_the_same_transitions_and_episodes(server, closing, env, mode):
    ours, other = (
        closing(agentclient.make_vec(server.address, 3, env=env, autoreset_mode=mode))
        for _ in range(2)
    )
    found = collect(ours)
    assert_same(found, collect(WithoutRollouts(other)))
    assert found[2]


def test_a_crash_is_no_transition_and_no_episode(closing):
    with Server("--env=CartPole-v1", f"--wrapper={fake('Flaky')}") as server:
        options = {"autoreset_mode": "SameStep", "on_failure": "restart"}
        ours, other = (agentclient.make_vec(server.address, 2, **options) for _ in range(2))
        found = collect(closing(ours))
        assert_same(found, collect(WithoutRollouts(closing(other))))
        assert found[1] == 2 * 270 - 2


def test_a_policy_past_the_message_limit_is_trained_step_by_step(tmp_path):
    with Server("--env=CartPole-v1", "--max-message-mb=1") as server:
        settings = {"hidden": [600, 600], "steps": 16, "num_envs": 2, "epochs": 1}
        summary = agentclient.train(
            server=server.address, out=tmp_path, eval_episodes=1, **settings
        )
    assert (summary["steps"], summary["evaluation"]["episodes"]) == (16, 1)


@pytest.mark.parametrize("source", ["info", "observation", "method"])
def test_the_cpp_learner_rolls_out_with_masks(tasks, tmp_path, source):
    flags = [f"--server={tasks.address}", f"--env={source}", f"--out={tmp_path}", "--steps=200"]
    flags += ["--rollouts", "--action-mask", "--on-failure=raise"]  # A locked door would raise.
    assert_succeeds(run_learner("agentclient-cpp", "train", *flags))


def test_ctrl_c_does_not_wait_for_a_rollout(tmp_path):
    with Server(
        f"--env={ROOT}/benchmarks/harness/simulators.py:Spiky", "--env-kwarg=share=1"
    ) as server:
        command = [BIN / "agentclient", "train", f"--server={server.address}", f"--out={tmp_path}"]
        command += ["--num-envs=1", "--rollout-steps=100000"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as training:
            eventually(lambda: "Run directory" in training.stdout.readline(), 120)
            eventually(lambda: sum(each.cpu_times().user for each in server.workers()) > 0.5, 60)
            training.send_signal(signal.SIGINT)
            assert training.wait(60) == 130
    assert (tmp_path / "checkpoint.safetensors").exists()
