"""The ways to give a training its environment, and to give it again to go on."""

import functools

import gymnasium
import numpy as np
import pexpect
import pytest

import agentclient
from tests.forked import run_forked
from tests.learn.conftest import Learner
from tests.learn.stored import rows, summary
from tests.learn.tasks import Corridor, Scaled, TwoAims
from tests.servers import BIN, ROOT, assert_one_clear_error, assert_succeeds, output_of

BRIEF = {"num_envs": 1, "steps": 12, "eval_episodes": 1}
CORRIDOR, SCALED = (f"tests.learn.tasks:{name}" for name in ("Corridor", "Scaled"))
FLOOR = ROOT / ".venv-floor"  # Another virtual environment.


def returns(run):
    return {float(row["return"]) for row in rows(run)} | {summary(run)["evaluation"]["mean_return"]}


def test_a_run_of_classes_and_partials_goes_on_by_their_names(tmp_path):
    env, wrapper = functools.partial(Corridor, length=3), functools.partial(Scaled, factor=5)
    agentclient.train(env, env_kwargs={"pay": 2}, wrappers=[wrapper], out=tmp_path, **BRIEF)
    code = [f"--env={CORRIDOR}", f"--wrapper={SCALED}", "--wrapper-kwarg=factor=5"]
    refused = run_forked("agentclient", "eval", tmp_path)
    assert_one_clear_error(refused, f"add: --env={CORRIDOR} '--wrapper={SCALED} factor=5'")
    resumed = run_forked("agentclient", "train", "--resume", tmp_path, "--steps", 24, *code)
    assert_succeeds(resumed)
    assert (returns(tmp_path), len(rows(tmp_path))) == ({30}, 8)


@pytest.mark.parametrize(
    "objects",
    [
        {"env": lambda: Scaled(TwoAims())},
        {"env": Corridor, "env_kwargs": {"pay": np.array([1, 3])}},
        {"env": Corridor, "wrappers": [functools.partial(Scaled, factor=np.array([1, 3]))]},
    ],
    ids=["lambda", "argument", "wrapper"],
)
def test_a_run_of_a_programs_own_objects_needs_them_again(tmp_path, objects):
    agentclient.train(**objects, out=tmp_path, **BRIEF)
    with pytest.raises(agentclient.RunError, match=r"Give them to agentclient\.train again"):
        agentclient.train(resume=tmp_path, steps=24)
    assert agentclient.train(**objects, resume=tmp_path, steps=24)["steps"] == 24
    assert returns(tmp_path) == {8}


def test_an_id_that_the_program_registered_is_found(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Hall-v0", Corridor, kwargs={"length": 4})
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    agentclient.train(spec.id, out=tmp_path, **BRIEF)
    assert returns(tmp_path) == {4}


def test_arguments_for_a_running_server_are_recorded_and_passed_again(tasks, tmp_path):
    python = Learner("agentclient", tasks.address)
    flags = ["--env-kwarg=length=4", "--env-kwarg=width=3", "--env-kwarg=name=aisle"]
    assert_succeeds(python.train("corridor", tmp_path, *flags))
    assert "mean return 40.0" in output_of(python.eval(tmp_path))
    assert "mean return 50.0" in output_of(python.eval(tmp_path, "--env-kwarg=length=5"))
    again = {"server": tasks.address, "resume": tmp_path, "steps": 64, "eval_episodes": 1}
    with pytest.raises(agentclient.RunError, match=r"another environment.*length=5"):
        agentclient.train(env_kwargs={"length": 5}, **again)
    agentclient.train(env_kwargs={"name": "aisle"}, **again)
    assert (returns(tmp_path), summary(tmp_path)["steps"]) == ({40}, 64)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"env_kwargs": {"pay": 1}}, "allow"),
        ({"env_kwargs": {"length": np.ones(1)}}, "not a Python literal"),
        ({"env_kwargs": [{"length": 1}]}, "one dict"),
        ({"env": Corridor}, "give its name"),
        ({"preset": "atari"}, "its options are the server's"),
        ({"debug": True}, "its own command line"),
        ({"ray": "auto"}, "takes no --server"),
        ({"env": None, "server": None, "wrappers": [Scaled]}, "need an --env"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_begins(tasks, tmp_path, options, complaint):
    with pytest.raises(agentclient.RefusedError, match=complaint):
        agentclient.train(**{"env": "corridor", "server": tasks.address} | options, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_workers_run_in_another_python_and_a_breakpoint_gets_a_prompt(tmp_path):
    (tmp_path / "sim.py").write_text(
        "import gymnasium, sys\n"
        "class Paused(gymnasium.Wrapper):\n"
        "    def step(self, action):\n"
        "        breakpoint()\n"
        "        return super().step(action)\n"
    )
    flags = ["--env=CartPole-v1", f"--wrapper={tmp_path}/sim.py:Paused", f"--out={tmp_path}/run"]
    flags += ["--steps=1", "--num-envs=1", "--eval-episodes=0", f"--python={FLOOR}", "--debug"]
    command = str(BIN / "agentclient")
    with pexpect.spawn(command, ["train", *flags], encoding="utf-8", timeout=150) as session:
        session.expect_exact("(Pdb) ")
        session.sendline("p sys.prefix")
        session.expect_exact(FLOOR.name)
        session.sendline("continue")
        session.expect_exact("Trained for 1 steps")
        session.expect(pexpect.EOF)
