"""A run on disk is whole however its learner ends, and damage to it is never passed over."""

import itertools
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import agentclient
from tests.forked import run_forked
from tests.learn.stored import rows, saved_steps, summary, weights
from tests.servers import assert_one_clear_error, assert_succeeds, output_of, run

HERE = Path(__file__).parent
CLOSING_CHECKPOINT = 5  # A run begins with four files.


@pytest.fixture(scope="module")
def signalled(learner, tmp_path_factory):
    """Trains, and sends a signal at each step of saving from the given one on."""
    library = tmp_path_factory.mktemp("preload") / "signal_at_rename.so"
    if learner.name == "agentclient-cpp":
        command = ["cc", "-shared", "-fPIC", HERE / "signal_at_rename.c", "-o", library]
        subprocess.run(command, check=True)

    def signalled(out, number, first, **settings):
        arguments = learner.arguments("throttle", out, learning_rate=0.05, **settings)
        variables = os.environ | {"SIGNAL": str(int(number)), "FIRST_RENAME": str(first)}
        if library.exists():
            return run(learner.name, *arguments, env=variables | {"LD_PRELOAD": library})
        return run_forked(HERE / "signal_at_rename.py", *arguments, env=variables)

    return signalled


def assert_scores_as(shown, file):
    (action,) = agentclient.load(file).predict([1])
    assert float(re.search(r"mean return (\S+)", shown.stdout)[1]) == pytest.approx(
        200 * action, abs=0.06
    )


def test_a_kill_at_any_point_of_a_save_leaves_the_newest_policy_and_a_run_that_goes_on(
    learner, signalled, tmp_path
):
    """Only a rename changes what a run's files hold, so these are all the points that differ."""
    stages = set()
    for point in itertools.count(1):
        out = tmp_path / str(point)
        killed = signalled(out, signal.SIGKILL, point, eval_every=32, eval_episodes=1)
        if killed.returncode != -signal.SIGKILL:
            break
        if point == 1:  # Nothing was saved, so the same command starts afresh.
            assert_succeeds(learner.train("throttle", out))
            continue
        stages.add(steps := saved_steps(out))
        if not (out / "policy.safetensors").exists() or weights(out) != weights(out, "checkpoint"):
            assert_scores_as(learner.eval(out, "--episodes", 1), out / "checkpoint.safetensors")
        resumed = learner.resume(out, "--steps", steps + 16, "--workers", 1)
        assert_succeeds(resumed)
        assert summary(out)["steps"] == 2 * len(rows(out)) == steps + 16
        assert weights(out) == weights(out, "checkpoint")
    assert (killed.returncode, stages) == (0, {0, 32}), killed.stderr


def test_resuming_a_run_that_was_killed_before_its_last_policy_writes_that(
    other_learner, signalled, tmp_path
):
    signalled(tmp_path, signal.SIGKILL, CLOSING_CHECKPOINT + 1)
    trained = weights(tmp_path, "checkpoint")
    assert weights(tmp_path) != trained
    assert_succeeds(other_learner.resume(tmp_path))
    assert (weights(tmp_path), summary(tmp_path)["steps"]) == (trained, 32)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_no_number_of_interrupts_cuts_the_last_save_short(signalled, tmp_path, number):
    assert signalled(tmp_path, number, CLOSING_CHECKPOINT).returncode == 130
    assert saved_steps(tmp_path) == summary(tmp_path)["steps"] == 32
    assert weights(tmp_path) == weights(tmp_path, "checkpoint")


@pytest.fixture(scope="module")
def original(learner, tmp_path_factory):
    out = tmp_path_factory.mktemp("original")
    assert_succeeds(learner.train("throttle", out, gamma=0.5))
    return out


@pytest.fixture
def damaged(original, tmp_path):
    def damaged(name, damage):
        file = shutil.copytree(original, tmp_path / "run") / name
        file.write_bytes(damage(file.read_bytes()))
        return file.parent

    return damaged


def test_a_config_that_was_cut_short_is_mended_from_the_checkpoint(learner, damaged):
    out = damaged("config.toml", lambda data: data[: data.index(b"gamma")])
    resumed = learner.resume(out, "--steps", 48)
    assert_succeeds(resumed)
    assert "using the checkpoint's copy" in resumed.stderr
    assert "gamma = 0.5\n" in (out / "config.toml").read_text()
    assert summary(out)["steps"] == 48


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("config.toml", rb"gamma = 0.5", b"gamma = 0.9", "gamma"),
        ("config.toml", rb"gamma = 0.5", b"", "it has no gamma"),
        ("episodes.csv", rb"(?s)\n32,.*", b"\n", "of the checkpoint's 16 episodes"),
        ("checkpoint.safetensors", rb'(steps\\": ?)32', rb"\g<1>12", "match its checksum"),
    ],
    ids=range(4),
)
def test_other_damage_is_named_and_nothing_is_rewritten(
    learner, damaged, name, old, new, complaint
):
    out = damaged(name, lambda data: re.sub(old, new, data, count=1))
    before = {each.name: each.read_bytes() for each in out.iterdir()}
    assert_one_clear_error(learner.resume(out, "--steps", 48), name, complaint)
    assert {each.name: each.read_bytes() for each in out.iterdir()} == before


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_of_each_format_evaluates_and_resumes(learner, server, tmp_path, version):
    stored = shutil.copytree(HERE / f"format-{version}", tmp_path / "run")
    action = agentclient.load(stored).predict(np.array([1, 0, -0.5], np.float32))
    assert action == pytest.approx([{1: 0.2742068, 2: 0.2742065}[version]], abs=1e-6)
    before, commands = rows(stored), type(learner)(learner.name, server.address)
    assert "mean return" in output_of(commands.eval(stored, "--episodes", 1))
    assert_succeeds(commands.resume(stored, "--steps", 1000))
    assert (summary(stored)["steps"], rows(stored)[: len(before)]) == (1000, before)


def test_after_divergence_the_hint_names_the_checkpoints_step(learner, tmp_path):
    result = learner.train("huge-reward", tmp_path, "--no-normalize-rewards", steps=64)
    assert_one_clear_error(result, "diverged")
    assert (saved_steps(tmp_path), summary(tmp_path)["steps"]) == (0, 32)
    assert "The last checkpoint is at step 0. Continue with --resume" in result.stdout


@pytest.mark.parametrize("what", ["reward", "observation"])
def test_a_nan_from_outside_is_blamed_on_its_environment_and_loses_no_training(
    learner, tmp_path, what
):
    result = learner.train(f"nan-{what}", tmp_path, steps=64)
    assert_one_clear_error(result, "environment 0 returned a", f"{what} that is NaN")
    assert "Stopped at step 32. Continue with --resume" in result.stdout
    assert saved_steps(tmp_path) == 32
