"""Servers from callables, environments that differ, and state within reach."""

import functools
import os
import signal
import sys
import types

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import agentclient
from tests import fakes
from tests.exact import assert_same, assert_same_episodes
from tests.servers import ROOT, Server, assert_one_clear_error, assert_succeeds, output_of, run

FLOOR = ROOT / ".venv-floor"  # Another virtual environment, with the oldest NumPy and Gymnasium.


def ranked(env_index, length=5, goal=None):
    env = fakes.Gadget(length=length)
    env.rank, env.task = env_index, types.SimpleNamespace(goal=goal, numpy=np, kind=int)
    env.task.steps, env.task.check = (step for step in range(3)), env.add
    env.versions = {"numpy": np.__version__, "prefix": sys.prefix}
    return env


RANKED = ["--env", f"{__file__}:ranked", "--allow-kwarg", "length", "--allow-kwarg", "goal"]


@pytest.fixture(scope="module")
def server():
    flags = ["--wrapper", "gymnasium.wrappers:TimeLimit", "--wrapper-kwarg", "max_episode_steps=7"]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    with Server(*RANKED, *flags, "--env", "CartPole-v1", "--env=Hopper-v5", env=variables) as one:
        yield one


def test_launch_takes_a_class_wrappers_and_arguments_that_are_no_literals(transport):
    class Local(fakes.Gadget):
        def __init__(self, weights):
            super().__init__(length=int(weights.sum()))

    limit = functools.partial(wrappers.TimeLimit, max_episode_steps=3)
    layers = [limit, f"{fakes.__file__}:Doubled", lambda env: wrappers.ClipReward(env, 0, 1.5)]
    with (
        agentclient.launch(Local, env_kwargs={"weights": np.ones(4)}, wrappers=layers) as server,
        agentclient.make(server.address, transport=transport) as env,
    ):
        assert_same_episodes(env, layers[2](fakes.Doubled(limit(Local(np.ones(4))))), 12)


def test_launch_sees_this_programs_ids_and_its_path(tmp_path, monkeypatch):
    (tmp_path / "beside.py").write_text("from tests.fakes import Gadget")
    monkeypatch.syspath_prepend(tmp_path)
    spec = gymnasium.envs.registration.EnvSpec("Beside-v0", "beside:Gadget", max_episode_steps=2)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with agentclient.launch("Beside-v0") as server, agentclient.make(server.address) as env:
        assert env.spec.max_episode_steps == 2


@pytest.mark.parametrize("call", ["launch(f'{__file__}:Gadget')", "launch('endless:Gadget')"])
def test_a_file_that_launches_itself_on_import_is_refused(tmp_path, call):
    (tmp_path / "endless.py").write_text(
        f"import agentclient\nfrom tests.fakes import Gadget\nagentclient.{call}"
    )
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    result = run("python", "-c", "import endless", cwd=tmp_path, env=variables)
    assert "servers without end. Put that call under `if __name__" in result.stderr


def test_env_index_and_arguments_hold_across_servers_and_restarts(server, transport):
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    with Server(*RANKED, env=variables) as other:
        envs = agentclient.make_vec(
            [server.address, other.address],
            4,
            env="ranked",
            env_kwargs=[{"length": 10 + index} for index in range(4)],
            on_failure="restart",
            transport=transport,
        )
        envs.reset()
        os.kill(envs.call("pid")[1], signal.SIGKILL)
    with envs:
        envs.step([0] * 4)
        assert {*envs.addresses} == {server.address}
        assert (envs.get_attr("rank"), envs.get_attr("length")) == ((0, 1, 2, 3), (10, 11, 12, 13))


def test_only_allowed_arguments_pass_as_plain_data(server, make, make_vec):
    env = make("ranked", env_kwargs={"goal": np.ones(2)})
    with env.spec.make() as again:
        assert_same(again.get_attr("task.goal"), np.ones(2))
    assert make_vec("ranked", 2, env_kwargs={"length": 9}).get_attr("length") == (9, 9)
    for name, kwargs, why in [
        ("ranked", {"env_index": 1}, r"'env_index' from clients \(allowed: length, goal\)"),
        ("CartPole-v1", {"length": 1}, "needs --allow-kwarg"),
        ("ranked", {"goal": print}, "not plain data"),
        ("ranked", [{}] * 3, "a list of 2"),
    ]:
        with pytest.raises(agentclient.RefusedError, match=why):
            make_vec(name, 2, env_kwargs=kwargs)


def test_info_shows_how_environments_are_made(server):
    shown = " ".join(output_of(run("agentclient", "info", server.address)).split())
    assert "clients may pass length, goal env_index given to each environment" in shown
    assert "wrappers gymnasium.wrappers:TimeLimit max_episode_steps=7" in shown
    assert "its workers run the compiled core, and this client the compiled core" in shown


def test_dotted_names_reach_into_objects(make, make_vec):
    env, envs = make("ranked"), make_vec("ranked", 2)
    env.set_attr("task.goal", 2)
    envs.set_attr("task.goal", [3, 4])
    assert (env.get_attr("task.goal"), envs.get_attr("task.goal")) == (2, (3, 4))
    with pytest.raises(AttributeError, match=r"no attribute 'task\.absent'"):
        env.get_attr("task.absent.deeper")


@pytest.mark.parametrize(
    "name",
    [
        "task.numpy.pi",
        "task.kind.real",
        "task.steps.gi_frame",
        "task.check.x",
        "task.__dict__",
        "task._x.y",
    ],
)
def test_dotted_names_never_pass_through_code_or_anything_private(server, name):
    with agentclient.make(server.address) as env:
        for reach in (env.get_attr, env.call, lambda name: env.set_attr(name, 1)):
            with pytest.raises(agentclient.RefusedError, match=r"never passes|is private"):
                reach(name)


def test_what_a_dotted_name_reaches_is_never_called(server, tmp_path):
    refusal = pytest.raises(agentclient.RefusedError, match="own methods")
    with agentclient.make(server.address, env_kwargs={"goal": np.ones(1)}) as env, refusal:
        env.call("task.goal.tofile", str(tmp_path / "written"))
    assert not (tmp_path / "written").exists()


def test_attributes_of_the_proxy_are_the_real_environments(make):
    pair = wrappers.TimeLimit(make("CartPole-v1"), 9), gymnasium.make("CartPole-v1")
    for env in pair:
        env.reset(seed=0)
        env.unwrapped.state = env.unwrapped.state * 2
        env.unwrapped.gravity += 1
        env.unwrapped.notes = []  # The real environment has none, so it stays here.
        env.unwrapped.notes.append(1)
    assert_same(*((env.step(1), env.unwrapped.notes) for env in pair))
    assert not hasattr(pair[0].unwrapped, "absent")
    pair[0].unwrapped.render_mode = "rgb_array"
    assert pair[0].render().shape == (400, 600, 3)
    pair[0].close()
    assert not hasattr(pair[0].unwrapped, "gravity")


def test_so_are_those_of_an_object_that_cannot_be_sent(make):
    pair = make("Hopper-v5"), gymnasium.make("Hopper-v5")
    for env in pair:
        env.reset(seed=0)
        env.unwrapped.model.opt.timestep = 0.001
        env.unwrapped.set_state(env.unwrapped.data.qpos + 0.01, env.unwrapped.data.qvel)
    assert_same(*(env.step(np.ones(3, np.float32)) for env in pair))


def test_workers_run_in_another_virtual_environment(tmp_path, transport):
    (tmp_path / "sim.py").write_text(
        "import gymnasium, numpy, sys\n"
        "def make():\n"
        "    env = gymnasium.make('CartPole-v1')\n"
        "    env.unwrapped.facts = [sys.prefix, numpy.__version__]\n"
        "    return env"
    )
    with (
        agentclient.launch(f"{tmp_path}/sim.py:make", python=FLOOR / "bin/python") as server,
        agentclient.make(server.address, transport=transport) as env,
    ):
        assert env.facts == [str(FLOOR), "1.26.4"]
        env.reset()
        env.restore(env.snapshot())
        assert env.step(0)[1] == 1


def test_a_missing_or_old_package_there_gets_the_command_that_mends_it(tmp_path):
    assert_succeeds(run("python", "-m", "venv", "--without-pip", tmp_path / "sim"))
    (packages,) = (tmp_path / "sim").glob("lib/*/site-packages")
    (packages / "gymnasium-0.29.1.dist-info").mkdir()
    (packages / "gymnasium-0.29.1.dist-info/METADATA").write_text(
        "Name: gymnasium\nVersion: 0.29.1"
    )
    serve = functools.partial(run, "envserver", "--port=0", "--env=CartPole-v1")
    command = f"{tmp_path}/sim/bin/python -m pip install"
    result = serve("--python", tmp_path / "sim")
    assert_one_clear_error(result, "gymnasium 0.29.1", "no numpy", command, "'gymnasium>=1.1.1'")
    assert "greenlet" not in result.stderr  # A simulator's Python needs only what workers import.
    assert_one_clear_error(serve("--python", tmp_path / "absent"), "neither a Python")
    result = serve(env=os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{packages}"})
    assert_one_clear_error(result, "has gymnasium 0.29.1", "'gymnasium>=1.1.1'")
