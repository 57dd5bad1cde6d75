"""Other installations: the oldest versions that we declare, conda-forge's Pythons, and a wheel."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import gymnasium
import pytest
import tomlkit
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import agentclient
from tests import fakes
from tests.exact import assert_same_batches, assert_same_episodes
from tests.servers import ROOT, Server, assert_one_clear_error, fake, output_of, run

pytestmark = pytest.mark.extended

FLOOR = ROOT / ".venv-floor/bin"  # `make test` sets it up. It has the base install alone.


def test_the_floor_is_what_the_project_declares():
    declared = tomlkit.parse((ROOT / "pyproject.toml").read_text()).unwrap()["project"][
        "dependencies"
    ]
    pinned = re.findall(r"^\S+==\S+", (ROOT / "requirements/floor.txt").read_text(), re.MULTILINE)
    assert {each.replace(">=", "==") for each in declared} <= set(pinned)


def test_a_server_at_the_floor_serves_a_client_at_the_newest(transport):
    with Server("--env", fake("Gadget"), program=FLOOR / "envserver") as server:
        with agentclient.make(server.address, transport=transport) as env:
            assert_same_episodes(env, fakes.Gadget(), 20)
        for mode in AutoresetMode:
            with agentclient.make_vec(
                server.address, 3, transport=transport, autoreset_mode=mode
            ) as envs:
                assert_same_batches(
                    envs, SyncVectorEnv([fakes.Gadget] * 3, autoreset_mode=mode), 20
                )


def test_asyncio_works_with_both_ends_at_the_floor():
    shown = output_of(run(FLOOR / "python", ROOT / "examples/text_agent.py", 1))
    assert shown.endswith("Right.\n")


def test_a_client_at_the_floor_steps_without_torch(server, transport):
    program = f"""
import agentclient, importlib.util
assert importlib.util.find_spec("torch") is None
envs = agentclient.make_vec({server.address!r}, 2, transport={transport!r})
envs.reset()
print(envs.step([0, 1])[1])"""
    assert output_of(run(FLOOR / "python", "-c", program)) == "[1. 1.]\n"


@pytest.fixture(scope="module", params=["3.10", "newest"])
def conda(request, tmp_path_factory):
    """A Python of conda-forge's with a copy of the base install, and a server that it runs."""
    programs = ROOT / f".venv-conda-{request.param}/bin"  # `make test` sets it up.
    elsewhere = tmp_path_factory.mktemp("conda")  # Where it cannot import the checkout.
    program = "import envserver, sys; print(envserver.__file__, sys.version_info.minor)"
    file, minor = output_of(run(programs / "python", "-c", program, cwd=elsewhere)).rsplit(
        maxsplit=1
    )
    assert file.startswith(str(programs.parent))
    assert int(minor) == 10 if request.param == "3.10" else int(minor) >= 14
    with Server("--env", "CartPole-v1", program=programs / "envserver", cwd=elsewhere) as server:
        yield programs / "python", server


def test_a_conda_python_serves_and_steps(conda, transport, tmp_path):
    python, server = conda
    program = f"""
import agentclient, gymnasium
from exact import assert_same_batches, assert_same_episodes
reach = {{"address": {server.address!r}, "transport": {transport!r}}}
with agentclient.make(**reach) as env:
    assert_same_episodes(env, gymnasium.make("CartPole-v1"), 50)
    print(env.transport)
with agentclient.make_vec(num_envs=3, workers=2, **reach) as envs:
    assert_same_batches(envs, gymnasium.make_vec("CartPole-v1", 3, "sync"), 50)
    print(envs.transport)"""
    shutil.copy(ROOT / "tests/exact.py", tmp_path)
    result = run(python, "-c", program, cwd=tmp_path)
    assert result.stdout.split() == [transport] * 2, result.stderr


def test_a_missing_package_gets_the_command_that_installs_it():
    assert_one_clear_error(run(FLOOR / "agentclient", "train"), "pip install 'envserver[train]'")
    atari = run(FLOOR / "envserver", "--env", "ALE/Pong-v5", "--preset", "atari", "--port", 0)
    assert_one_clear_error(atari, "pip install ale-py")


def test_without_a_compiler_the_wheel_holds_every_file_and_runs_in_python(tmp_path, server):
    source, unpacked = tmp_path / "source", tmp_path / "unpacked"
    built = shutil.ignore_patterns("*.so", "__pycache__")
    for name in ("envserver", "agentclient"):
        shutil.copytree(ROOT / name, source / name, ignore=built)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {str(path.relative_to(source)) for path in source.glob("*/**/*.*")}
    build = "from setuptools import build_meta; build_meta.build_wheel('.')"
    no_compiler = os.environ | {"CC": "absent", "CXX": "absent"}
    subprocess.run([sys.executable, "-c", build], cwd=source, env=no_compiler, check=True)
    (wheel,) = source.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert expected <= set(archive.namelist())
        archive.extractall(unpacked)
    info = run("python", "-m", "agentclient", "info", server.address, cwd=unpacked)
    assert "pure Python" in info.stdout, info.stderr


def test_workers_in_another_python_version_take_a_name_and_refuse_a_closure(conda, closing):
    python, _ = conda
    server = closing(agentclient.launch("CartPole-v1", python=python))
    with agentclient.make(server.address) as env:
        assert_same_episodes(env, gymnasium.make("CartPole-v1"), 20)
    if output_of(run(python, "--version")).split(".")[1] != str(sys.version_info.minor):
        with pytest.raises(agentclient.RemoteError, match="put it in a file"):
            agentclient.launch(lambda: gymnasium.make("CartPole-v1"), python=python)
