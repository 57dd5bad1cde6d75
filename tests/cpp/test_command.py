"""agentclient-cpp."""

import json
import shutil
import signal
import subprocess
from contextlib import nullcontext

import numpy as np
import pytest
import tomlkit

import agentclient
from agentclient.learn.runs.config import read_config
from agentclient.learn.settings import resolve
from tests.fakes import QUIZZES, quiz_settings
from tests.forked import run_forked, run_learner
from tests.servers import (
    BIN,
    ROOT,
    Server,
    assert_one_clear_error,
    assert_succeeds,
    fake,
    output_of,
    run,
)


def train(server, out, *flags):
    result = run("agentclient-cpp", "train", "--server", server.address, "--out", out, *flags)
    assert_succeeds(result)
    return summary(out)


def summary(out):
    return json.loads((out / "summary.json").read_text())


@pytest.fixture(scope="module")
def trained(server, tmp_path_factory):
    out = tmp_path_factory.mktemp("cpp")
    train(server, out, "--algo", "ppo", "--steps", 2048, "--eval-episodes", 5)
    return out


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def assert_both_evaluate_alike(server, run_dir):
    flags = [run_dir, "--server", server.address, "--episodes", 3]
    shown = output_of(run("agentclient-cpp", "eval", *flags))
    assert "mean return" in shown
    assert output_of(run_forked("agentclient", "eval", *flags)) == shown


def test_python_evaluates_and_plots_its_run(server, copy):
    assert summary(copy)["evaluation"]["episodes"] == 5
    assert (summary(copy)["steps"], summary(copy)["transport"]) == (2048, "shm")
    assert_both_evaluate_alike(server, copy)
    assert_succeeds(run_forked("agentclient", "plot", copy))
    assert (copy / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_it_evaluates_a_python_run_to_the_same_score(server):
    assert_both_evaluate_alike(server, ROOT / "tests/learn/format-1")


@pytest.mark.parametrize(
    "chosen", [{}, {"algo": "reinforce"}, {"algo": "reinforce", "recipe": "classic"}]
)
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Gadget"])
def test_its_settings_and_presets_are_pythons(server, tmp_path, env, chosen):
    chosen = chosen | {"steps": 8, "eval_episodes": 0}
    train(
        server, tmp_path, "--env", env, *(f"--{k.replace('_', '-')}={v}" for k, v in chosen.items())
    )
    assert read_config(tmp_path / "config.toml").settings == resolve([env], chosen).model_dump()


@pytest.mark.parametrize(("algo", "other"), [("ppo", "tcp"), ("ppo", "grpc"), ("reinforce", "tcp")])
def test_a_config_repeats_a_run_over_another_transport(server, tmp_path, algo, other):
    train(
        server,
        tmp_path / "a",
        "--algo",
        algo,
        "--steps",
        "2e3",
        "--seed",
        4,
        "--hidden",
        8,
        8,
        "--no-anneal-learning-rate",
        "--eval-episodes",
        0,
    )
    repeated = train(
        server, tmp_path / "b", "--config", tmp_path / "a/config.toml", "--transport", other
    )
    assert repeated["transport"] == other
    for name in ("policy.safetensors", "episodes.csv"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


@pytest.mark.parametrize(("observe", "act"), QUIZZES)
def test_ppo_learns_with_each_encoder_and_head(quizzes, tmp_path, observe, act):
    settings = quiz_settings(observe, act) | {"first_ready": observe == "discrete"}
    (tmp_path / "quiz.toml").write_text(tomlkit.dumps(settings))
    flags = ["--env", f"{observe}-{act}", "--config", tmp_path / "quiz.toml"]
    assert train(quizzes, tmp_path / "run", *flags)["evaluation"]["min_return"] > 0.9


@pytest.mark.parametrize(("observe", "act"), QUIZZES)
def test_ppo_learns_by_rollouts_where_the_workers_can_act(quizzes, tmp_path, observe, act):
    (tmp_path / "quiz.toml").write_text(tomlkit.dumps(quiz_settings(observe, act)))
    flags = ["--env", f"{observe}-{act}", "--config", tmp_path / "quiz.toml", "--rollouts"]
    assert train(quizzes, tmp_path / "run", *flags)["evaluation"]["min_return"] > 0.9


@pytest.mark.parametrize("mode", ["--first-ready", "--no-first-ready"])
def test_reinforce_learns(quizzes, tmp_path, mode):
    flags = ["--env", "discrete-multi_discrete", "--algo", "reinforce", "--steps", 1500, mode]
    assert train(quizzes, tmp_path, *flags)["evaluation"]["min_return"] == 1


def test_the_cpp_simulator_is_served_and_trained_on(tmp_path):
    with Server(
        "--env", f"{ROOT}/cpp_client/examples/cartpole/cartpole_env.py:ForceCartPole-v0"
    ) as server:
        assert train(server, tmp_path, "--steps", 2048, "--eval-episodes", 1)["episodes"] > 0
        with agentclient.make(server.address) as env:  # A linear rule balances its pole.
            state, steps, terminated, truncated = env.reset(seed=0)[0], 0, False, False
            while not (terminated or truncated):
                force = np.clip([state @ [0.1, 0.3, 5, 1]], -1, 1).astype(np.float32)
                state, _, terminated, truncated, _ = env.step(force)
                steps += 1
    assert (steps, terminated) == (500, False)


@pytest.fixture(scope="module")
def flaky():
    with Server("--env", "CartPole-v1", "--wrapper", fake("Flaky")) as server:
        yield server


def test_restarts_are_counted(flaky, tmp_path):
    result = train(flaky, tmp_path, "--steps", 2000, "--epochs", 1, "--eval-episodes", 0)
    assert result["steps"] >= 2000
    assert result["restarts"] > 0


@pytest.mark.parametrize("learner", ["agentclient", "agentclient-cpp"])
def test_either_learner_takes_a_bound_on_restarts(flaky, learner, tmp_path):
    flags = ["--server", flaky.address, "--out", tmp_path, "--epochs", 1]
    result = run_learner(learner, "train", *flags, "--max-restarts", 0)
    assert result.returncode == 1
    assert "giving up after 0 restarts" in result.stderr


@pytest.mark.parametrize("victim", ["learner", "server"])
def test_ctrl_c_or_a_dying_server_leaves_a_run_that_either_language_resumes(
    server, tmp_path, victim, transport
):
    with Server("--env", "CartPole-v1") if victim == "server" else nullcontext(server) as own:
        command = f"train --server {own.address} --steps 1e8 --eval-episodes 0 --out"
        process = subprocess.Popen(
            [BIN / "agentclient-cpp", *command.split(), tmp_path, "--transport", transport],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        while "steps/s" not in (line := process.stdout.readline()):
            assert line
        process.send_signal(signal.SIGINT) if victim == "learner" else own.process.kill()
        output, errors = process.communicate(timeout=5)
    assert "Continue with --resume" in output
    assert (process.returncode, "lost the server" in errors) == (
        (130, False) if victim == "learner" else (1, True)
    )
    steps = summary(tmp_path)["steps"]
    run(
        "agentclient-cpp",
        "train",
        "--server",
        server.address,
        "--resume",
        tmp_path,
        "--steps",
        steps + 256,
    )
    assert summary(tmp_path)["steps"] == steps + 256
    assert (
        agentclient.train(server=server.address, resume=tmp_path, steps=steps + 512)["steps"]
        == steps + 512
    )


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda data: data[:-9], "lies outside it"),
        (lambda data: data[:5], "cut short"),
        (lambda data: b"\xff" * 8 + data[8:], "cut short"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data.replace(b'"shape":[2,64]', b'"shape":[64,2]'), "does not fit"),
        (lambda data: data.replace(b'format\\":2', b'format\\":3'), "has format 3"),
    ],
    ids=range(6),
)
def test_a_damaged_policy_gets_a_clear_error(server, copy, damage, complaint):
    (copy / "policy.safetensors").write_bytes(damage((copy / "policy.safetensors").read_bytes()))
    assert_one_clear_error(
        run("agentclient-cpp", "eval", copy, "--server", server.address), complaint
    )


def test_other_mistakes_get_one_clear_message(server, vacant, copy, tmp_path):
    def attempt(*arguments, address=server.address):
        return run("agentclient-cpp", *arguments, "--server", address, cwd=tmp_path)

    (tmp_path / "my.toml").write_bytes(b"\xef\xbb\xbfgama = 0.5\r\n")
    assert_one_clear_error(attempt("train", address=vacant), "no server at")
    assert_one_clear_error(attempt("train", "--config", "my.toml"), "did you mean gamma")
    assert_one_clear_error(attempt("train", "--gamma", 2), "out of range")
    assert_one_clear_error(attempt("train", "--stepz", 2), "--stepz")
    assert_one_clear_error(attempt("train", "--out", copy), "never overwritten")
    assert_one_clear_error(attempt("train", "--device", "cuda:99"), "no such device")
    assert_one_clear_error(
        attempt("train", "--resume", copy, "--env", "Gadget"), "another environment"
    )
    assert_one_clear_error(attempt("eval", copy, "--env", "Pendulum-v1"), "other spaces")
    with Server("--env", "minigrid:MiniGrid-Empty-5x5-v0") as minigrid:
        assert_one_clear_error(attempt("train", address=minigrid.address), "a MissionSpace space")
    assert not (tmp_path / "runs").exists()
