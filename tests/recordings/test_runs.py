"""A run keeps its failures, `agentclient replay` runs them again, and a resumption can be exact."""

import os
import re
import shlex
import signal
import subprocess

import pytest

import agentclient
from tests.forked import run_learner
from tests.servers import (
    BIN,
    ROOT,
    Server,
    assert_one_clear_error,
    assert_succeeds,
    eventually,
    run,
)

ENVS = "tests.recordings.envs"
HERE = {"cwd": ROOT, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
BRIEF = {"num_envs": 2, "rollout_steps": 32, "epochs": 1, "hidden": [4], "eval_episodes": 0}
FLAGS = ["--num-envs=2", "--rollout-steps=32", "--epochs=1", "--hidden=4", "--eval-episodes=0"]
LEARNERS = pytest.mark.parametrize("learner", ["agentclient", "agentclient-cpp"])

SEGFAULT = r"""
#include "envserver.h"
typedef struct { envserver_env* env; float x; int64_t action; int ones, steps; } Sim;
static void* make(envserver_env* env) {
  Sim* s = calloc(1, sizeof *s);
  envserver_floats(env, ENVSERVER_OBSERVATION, NULL, &s->x, 1, 0, 10);
  envserver_discrete(env, ENVSERVER_ACTION, NULL, &s->action, 2);
  return s;
}
static void reset(void* state, uint64_t seed) {
  Sim* s = state;
  s->x = seed % 3, s->steps = s->ones = 0;
}
static envserver_result step(void* state) {
  Sim* s = state;
  if ((s->ones += s->action) == 6 && s->x == 2) *(volatile int*)NULL = 0; /* Six ones. */
  const envserver_result result = {1, ++s->steps == 10, 0};
  return result;
}
ENVSERVER_LIBRARY(make, reset, step, free)
"""


def weights(path):
    return {k: v.tolist() for k, v in agentclient.load(path)._policy.state_dict().items()}


def printed_command(result):
    return shlex.split(re.search("Run it again with: agentclient (.*)", result.stderr)[1])


@pytest.fixture(scope="module")
def crashing(tmp_path_factory):
    (source := tmp_path_factory.mktemp("crashing") / "sim.c").write_text(SEGFAULT)
    library, sdk = source.with_name("libsim.so"), ROOT / "envserver/sdk"
    subprocess.run(["cc", "-g", "-shared", "-fPIC", f"-I{sdk}", source, "-o", library], check=True)
    with Server(f"--env={library}") as server:
        yield server


@LEARNERS
def test_a_segfault_is_replayed_from_the_run_and_gdb_shows_its_line(learner, crashing, tmp_path):
    flags = [f"--server={crashing.address}", f"--out={tmp_path}", "--steps=2000", *FLAGS]
    assert_succeeds(trained := run_learner(learner, "train", *flags, "--learning-rate=1e-9"))
    assert len([*(tmp_path / "failures").glob("crash-*.envrec")]) == 3
    command = printed_command(trained)
    assert_one_clear_error(run("agentclient", *command[:2]), "If you trust it", "libsim.so")
    again = run("agentclient", *command)
    assert again.returncode == 1
    assert re.search("The failure came again at step .*SIGSEGV", again.stdout)
    shown = run("agentclient", *command, "--gdb", stdin=subprocess.DEVNULL).stdout
    assert "sim.c:16" in shown
    assert "/* Six ones. */" in shown


def test_gdb_takes_a_program_too(simulators, walker_files, closing, tmp_path):
    options = {"env": "program", "env_kwargs": {"fault": "crash"}}
    env = closing(agentclient.make(simulators.address, **options))
    env.reset(seed=0)
    with pytest.raises(agentclient.EnvCrashedError) as caught:
        env.step_many([env.action_space.sample() | {"gear": gear} for gear in (0, 0, 2)])
    assert caught.value.signal == signal.SIGSEGV
    caught.value.recording.save(path := tmp_path / "a.envrec")
    flags = [path, "--exec", walker_files[1], "--gdb"]
    shown = run("agentclient", "replay", *flags, stdin=subprocess.DEVNULL).stdout
    assert "/* The line of the crash. */" in shown


@pytest.mark.parametrize("fault", ["raise", "crash", "hang"])
def test_the_command_says_whether_it_came_again_and_stops_in_pdb(server, closing, tmp_path, fault):
    options = {"env": "Fragile", "env_kwargs": {"fault": fault}, "timeout": 3}
    env = closing(agentclient.make(server.address, **options))
    env.reset(seed=0)
    with pytest.raises(agentclient.EnvError) as caught:
        env.step_many([1] * 5)
    caught.value.recording.save(path := tmp_path / "a.envrec")
    command = ["agentclient", "replay", path, f"--env={ENVS}:Fragile"]
    assert "The failure came again at step 4" in run(*command, **HERE).stdout
    shown = run(*command, "--debug", input="p ('ones', self.ones)\nq\n", **HERE).stdout
    assert f"('ones', {5 if fault == 'raise' else 4})" in shown


def test_the_command_tells_an_exact_replay_from_one_that_differs(server, closing, tmp_path):
    for name, code, words in ("CartPole-v1", 0, "as it was recorded"), ("Clock", 2, "differs"):
        env = closing(agentclient.make(server.address, env=name))
        env.reset(seed=0)
        env.recording().save(path := tmp_path / "a.envrec")
        result = run("agentclient", "replay", path, *[f"--env={ENVS}:Clock"] * bool(code), **HERE)
        assert result.returncode == code
        assert words in result.stdout


@LEARNERS
def test_a_training_whose_workers_are_killed_ends_with_the_same_weights(learner, tmp_path):
    for name, kills in ("calm", 0), ("killed", 4):
        (folder := tmp_path / f"{name}-kills").mkdir()
        wrapper = f"--wrapper={ENVS}:Killed folder={folder} kills={kills}"
        with Server("--env=CartPole-v1", wrapper, **HERE) as server:
            flags = [f"--server={server.address}", f"--out={tmp_path / name}", "--steps=2500"]
            assert_succeeds(run_learner(learner, "train", *flags, *FLAGS, "--on-failure=replay"))
    assert len([*folder.iterdir()]) >= 4
    assert weights(tmp_path / "killed") == weights(tmp_path / "calm")


@pytest.mark.parametrize("algo", ["ppo", "reinforce"])
def test_a_training_that_is_stopped_three_times_ends_as_one_that_was_not(server, tmp_path, algo):
    calm, stopped, steps = (
        tmp_path / "calm",
        tmp_path / "stopped",
        40_000 if algo == "ppo" else 15_000,
    )
    agentclient.train(
        "CartPole-v1", server=server.address, out=calm, algo=algo, steps=steps, **BRIEF
    )
    command = [BIN / "agentclient", "train", f"--server={server.address}"]
    flags = ["--env=CartPole-v1", f"--out={stopped}", f"--steps={steps}", f"--algo={algo}", *FLAGS]
    table = stopped / "episodes.csv"
    for _ in range(3):
        size = table.stat().st_size if table.exists() else 100
        with subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL) as process:
            eventually(lambda: table.exists() and table.stat().st_size > size, 120)  # noqa: B023
            process.terminate()
        assert process.returncode == 130
        flags = [f"--resume={stopped}", "--exact"]
    agentclient.train(server=server.address, resume=stopped, exact=True)
    assert weights(stopped) == weights(calm)
    assert table.read_bytes() == (calm / "episodes.csv").read_bytes()
    assert not [*stopped.glob("under-way*")]


def test_where_it_cannot_be_exact_it_says_so_and_changes_nothing(server, tmp_path):
    options = {"server": server.address, "callback": lambda progress: True}
    agentclient.train("Clock", out=tmp_path, steps=1000, on_failure="restart", **options, **BRIEF)
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    with pytest.raises(agentclient.RunError, match=r"cannot resume exactly.*differs from its rec"):
        agentclient.train(resume=tmp_path, exact=True, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before
    assert agentclient.train(resume=tmp_path, **options)["steps"] > 100
