"""`agentclient train` and `agentclient eval`."""

import json
import os
import pty
import signal
import subprocess
import termios

import imageio.v2 as imageio
import minari
import pytest

import agentclient
from tests.exact import assert_same
from tests.forked import run_forked
from tests.servers import BIN, assert_one_clear_error, assert_succeeds, fake, output_of, run


def test_the_main_job_learns_cartpole(server, tmp_path):
    """The suite's only whole training. A benchmark holds it to 475 on every seed."""
    variables = os.environ | {"ENVSERVER_ADDRESS": server.address}
    result = run("agentclient", "train", "--algo", "ppo", cwd=tmp_path, env=variables)
    assert_succeeds(result)
    first, *_, last = result.stdout.splitlines()
    assert f"using the server at {server.address}, over shm" in first
    assert "steps/s" in result.stdout
    assert "\r" not in result.stdout
    assert last.startswith("Evaluation: mean return")
    (summary,) = tmp_path.glob("runs/*/summary.json")
    assert json.loads(summary.read_text())["evaluation"]["mean_return"] > 250  # Chance scores 22.


@pytest.fixture(scope="module")
def brief(server, tmp_path_factory):
    out = tmp_path_factory.mktemp("brief")
    return agentclient.train(server=server.address, out=out, steps=8, eval_episodes=0)["run_dir"]


def test_eval_films_and_records(brief, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    flags = ["--episodes", 2, "--video", tmp_path / "a.mp4", "--record", "cartpole/ppo-v0"]
    shown = output_of(run_forked("agentclient", "eval", brief, *flags))
    dataset = minari.load_dataset("cartpole/ppo-v0")
    first, second = (len(each) for each in dataset)
    assert f"mean return {(first + second) / 2:.1f} ± {abs(first - second) / 2:.1f} over 2" in shown
    with imageio.get_reader(tmp_path / "a.mp4") as video:
        assert video.count_frames() == first + 1
    episode, env = dataset[1], dataset.recover_environment()
    assert_same(env.reset(seed=1)[0], episode.observations[0])
    assert_same([env.step(action)[0] for action in episode.actions], list(episode.observations[1:]))
    assert_one_clear_error(run_forked("agentclient", "eval", brief, *flags), "exists already")


def test_eval_writes_a_gif_and_refuses_an_environment_that_does_not_fit(server, brief, tmp_path):
    command = ["agentclient", "eval", brief, "--server", server.address]
    assert_succeeds(run_forked(*command, "--episodes", 1, "--video", tmp_path / "a.gif"))
    frames = imageio.mimread(tmp_path / "a.gif", memtest=False)
    assert len(frames) > 3
    assert frames[0].shape[:2] == (400, 600)
    assert_one_clear_error(
        run_forked(*command, "--env", "Pendulum-v1"), "trained on other observations"
    )


def test_ctrl_c_saves_a_checkpoint_and_a_terminal_gets_a_bar(tmp_path, vacant):
    terminal, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    process = subprocess.Popen(
        [BIN / "agentclient", "train", "--steps", "1e7", "--out", tmp_path],
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"ENVSERVER_ADDRESS": vacant},
    )
    os.close(theirs)
    shown = b""
    while b"steps/s" not in shown:
        shown += os.read(terminal, 4096)
    process.send_signal(signal.SIGINT)
    while b"--resume" not in shown:
        shown += os.read(terminal, 4096)
    assert process.wait(30) == 130
    os.close(terminal)
    assert b"CartPole-v1: started a server of its own" in shown
    assert b"% |" in shown
    assert b"Traceback" not in shown
    steps = json.loads((tmp_path / "summary.json").read_text())["steps"]
    assert steps > 0
    assert (
        agentclient.train(resume=tmp_path, steps=steps + 256, eval_episodes=0)["steps"]
        == steps + 256
    )


def test_options_that_bind_to_env_are_used_and_recorded(tmp_path):
    code = ["--env", fake("Gadget"), "--wrapper", fake("Doubled")]
    flags = ["--env-kwarg", "length=3", "--steps", 64, "--out", tmp_path]
    assert_succeeds(run_forked("agentclient", "train", *code, *flags))
    assert (tmp_path / "episodes.csv").read_text().splitlines()[1].endswith(",3")
    assert '"length=3"' in (tmp_path / "config.toml").read_text()
    assert_one_clear_error(run_forked("agentclient", "eval", tmp_path), "If you trust it")
    assert "mean return" in output_of(run_forked("agentclient", "eval", tmp_path, *code))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("train --server {}", "no server at"),
        ("train --env CartPol-v1", "Did you mean CartPole-v1"),
        ("train --step 5", "did you mean --steps"),
        ("train --gamma 2", "gamma = 2.0"),
        ("train --timeout -1", "invalid seconds value"),
        ("train --env caf\udce9", "not valid UTF-8"),
        ("trian", "invalid choice"),
        ("eval nowhere", "not a run directory"),
    ],
)
def test_a_mistake_gets_one_clear_message_and_leaves_nothing(
    tmp_path, vacant, arguments, complaint
):
    assert_one_clear_error(
        run_forked("agentclient", *arguments.format(vacant).split(), cwd=tmp_path), complaint
    )
    assert not list(tmp_path.iterdir())
