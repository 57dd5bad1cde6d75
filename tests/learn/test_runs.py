import csv
import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import agentclient
from tests.servers import ROOT, Server, fake

SHORT = {"steps": 1024, "rollout_steps": 32, "epochs": 2, "eval_episodes": 0}
SHORT |= {"gamma": 0.98, "learning_rate": 1e-3}


def weights(run):
    return (run / "policy.safetensors").read_bytes()


def episodes(run):
    return list(csv.DictReader((run / "episodes.csv").read_text().splitlines()))


def checkpoint(run):
    return safetensors.torch.load_file(run / "checkpoint.safetensors")


@pytest.fixture(scope="module")
def original(server, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "original"
    agentclient.train(server=server.address, out=out, seed=3, **SHORT | {"eval_episodes": 2})
    return out


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def test_a_run_directory_has_all_its_files(run):
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["steps"], summary["transport"], summary["stopped_by"]) == (1024, "shm", "steps")
    assert summary["seconds"] > 0
    assert summary["evaluation"]["episodes"] == 2
    assert len(episodes(run)) == summary["episodes"]
    assert {row["env"] for row in episodes(run)} == set("01234567")
    assert all(float(row["return"]) == int(row["length"]) for row in episodes(run))
    assert (run / "curve.png").read_bytes().startswith(b"\x89PNG")
    last = EventAccumulator(str(run)).Reload().Scalars("episodes/mean_return")[-1]
    assert (last.step, last.value) == (1024, pytest.approx(summary["mean_return"]))


def test_transport_and_workers_do_not_change_the_weights_but_the_seed_does(server, run, tmp_path):
    agentclient.train(
        server=server.address, out=tmp_path / "a", seed=3, transport="grpc", workers=3, **SHORT
    )
    agentclient.train(server=server.address, out=tmp_path / "b", seed=4, **SHORT)
    assert weights(tmp_path / "a") == weights(run) != weights(tmp_path / "b")


@pytest.mark.parametrize("settings", [{}, {"algo": "reinforce", "dropout": 0.5}])
def test_a_runs_config_repeats_it_without_its_server(tmp_path, settings):
    with Server("--env", "moon=Pendulum-v1", "--env-kwarg", "g=1.6") as server:
        agentclient.train(
            server=server.address, out=tmp_path / "a", num_envs=2, **SHORT, **settings
        )
    agentclient.train(config=tmp_path / "a/config.toml", out=tmp_path / "b")
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
    assert episodes(tmp_path / "a") == episodes(tmp_path / "b")


def test_an_existing_run_is_never_overwritten(server, run):
    before = weights(run)
    with pytest.raises(agentclient.RunError, match="never overwritten"):
        agentclient.train(server=server.address, out=run, **SHORT)
    with pytest.raises(agentclient.RunError, match="give more --steps"):
        agentclient.train(server=server.address, resume=run)
    with pytest.raises(agentclient.RunError, match=r"keeps its gamma, which is 0\.98"):
        agentclient.train(server=server.address, resume=run, gamma=0.5)
    assert weights(run) == before


def test_resuming_continues_the_optimiser_the_schedule_and_the_episodes(server, run):
    before = episodes(run)
    with (run / "episodes.csv").open("a") as file:
        file.write("1100,0,9")  # Written after the checkpoint, by a process that was then killed.

    def second_learner(progress):
        if progress.steps == 2048:
            with pytest.raises(agentclient.RunError, match="another process is training"):
                agentclient.train(server=server.address, resume=run)

    summary = agentclient.train(
        server=server.address, resume=run, steps=2048, callback=second_learner
    )
    assert summary["steps"] == 2048
    assert checkpoint(run)["adam.actor.0.weight.step"] == 2048 / 256 * 2
    assert episodes(run)[: len(before)] == before
    assert len(episodes(run)) == summary["episodes"] > len(before)
    rates = {
        e.step: e.value for e in EventAccumulator(str(run)).Reload().Scalars("train/learning_rate")
    }
    assert rates[1024 + 256] == pytest.approx(1e-3 / 2)


def test_a_callback_sees_progress_and_periodic_checkpoints_and_can_stop_the_run(server, tmp_path):
    seen = []

    def callback(progress):
        seen.append(
            (progress.steps, checkpoint(progress.run_dir)["adam.actor.0.weight.step"].item())
        )
        return progress.steps == 768

    state = torch.get_rng_state()
    summary = agentclient.train(
        server=server.address, out=tmp_path, callback=callback, checkpoint_seconds=1e-9, **SHORT
    )
    assert seen == [(256, 0), (512, 2), (768, 4)]
    assert summary["stopped_by"] == "callback"
    assert torch.equal(torch.get_rng_state(), state)


def test_training_stops_at_the_reward_threshold_on_request(tmp_path):
    (file := tmp_path / "easy.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Easy-v0', 'gymnasium.envs.classic_control:CartPoleEnv', 30)\n"
    )
    summary = agentclient.train(
        f"{file}:Easy-v0",
        out=tmp_path / "run",
        stop_at_threshold=True,
        rollout_steps=32,
        eval_episodes=0,
    )
    assert summary["stopped_by"] == "threshold"
    assert summary["mean_return"] >= 30


def test_a_lost_server_leaves_a_checkpoint(tmp_path):
    with (
        Server("--env", "CartPole-v1") as server,
        pytest.raises(agentclient.ServerUnavailableError),
    ):
        agentclient.train(
            server=server.address,
            out=tmp_path,
            callback=lambda _: server.process.kill(),
            **SHORT | {"steps": 10**7},
        )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["stopped_by"] == "error"
    assert checkpoint(tmp_path)["adam.actor.0.weight.step"] == summary["steps"] / 256 * 2 > 0


def test_restarts_are_counted_in_the_summary(tmp_path):
    with agentclient.launch("CartPole-v1", wrappers=[fake("Flaky")]) as server:
        summary = agentclient.train(server=server.address, out=tmp_path, **SHORT | {"steps": 2000})
    assert summary["steps"] >= 2000
    assert summary["restarts"] > 0


def test_a_reward_of_nan_is_a_clear_error(server, script, tmp_path):
    script(rewards=[np.nan])
    with pytest.raises(agentclient.RunError, match="NaN or infinite"):
        agentclient.train("Scripted", server=server.address, out=tmp_path, **SHORT)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda data: data[:-9], "is damaged"),
        (lambda data: b"", "is damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "do not match their checksum"),
        (
            lambda data: data.replace(b"[64, 64]", b"[64, 32]"),
            "does not match its checksum",
        ),
        (lambda data: data.replace(b'format\\": 2', b'format\\": 3'), "has format 3"),
        (lambda data: safetensors.torch.save({"w": torch.ones(1)}), "not saved by agentclient"),
    ],
    ids=range(6),
)
def test_a_damaged_file_gets_a_clear_error(server, run, damage, complaint):
    for path in run.glob("*.safetensors"):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(agentclient.RunError, match=complaint):
        agentclient.load(run)
    with pytest.raises(agentclient.RunError, match=complaint):
        agentclient.train(server=server.address, resume=run, steps=2048)


def test_a_run_is_resumed_only_in_its_own_environment_and_from_its_own_checkpoint(server, run):
    with pytest.raises(agentclient.RunError, match=r"is for --env=CartPole-v1, but this is .*Pend"):
        agentclient.train("Pendulum-v1", server=server.address, resume=run, steps=2048)
    shutil.copy(ROOT / "tests/learn/format-1/checkpoint.safetensors", run)
    with pytest.raises(agentclient.RunError, match="for other spaces"):
        agentclient.train(server=server.address, resume=run, steps=2048)


def test_reinforce_refuses_episodes_that_never_end(server, script, tmp_path, monkeypatch):
    script(length=10**9)
    monkeypatch.setattr("agentclient.learn.algorithms.reinforce._MOST_STEPS_EACH", 50)
    with pytest.raises(agentclient.RunError, match="Give the environment a time limit"):
        agentclient.train("Scripted", server=server.address, out=tmp_path, algo="reinforce")


def test_a_policy_takes_one_observation_and_gives_one_action(run):
    policy = agentclient.load(run)
    assert policy.predict([0, 0, 0, 0]) in (0, 1)
    assert {int(policy.predict(np.zeros(4), deterministic=False)) for _ in range(60)} == {0, 1}
    with pytest.raises(ValueError, match=r"shape \(4,\), not \(2, 4\)"):
        policy.predict(np.zeros((2, 4)))
