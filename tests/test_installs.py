"""Other installations: the oldest versions that we declare, and a wheel."""

import re
import subprocess
import sys
import zipfile

import tomli
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import agentclient
from tests import fakes
from tests.exact import assert_same_batches, assert_same_episodes
from tests.servers import ROOT, Server, assert_one_clear_error, fake, run

FLOOR = ROOT / ".venv-floor/bin"  # `make test` sets it up. It has the base install alone.


def test_the_floor_is_what_the_project_declares():
    declared = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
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


def test_a_client_at_the_floor_steps_without_torch(server, transport):
    program = f"""
import agentclient, importlib.util
assert importlib.util.find_spec("torch") is None
envs = agentclient.make_vec({server.address!r}, 2, transport={transport!r})
envs.reset()
print(envs.step([0, 1])[1])"""
    assert run(FLOOR / "python", "-c", program).stdout == "[1. 1.]\n"


def test_a_missing_package_gets_the_command_that_installs_it():
    assert_one_clear_error(run(FLOOR / "agentclient", "train"), "pip install 'envserver[train]'")
    atari = run(FLOOR / "envserver", "--env", "ALE/Pong-v5", "--preset", "atari", "--port", 0)
    assert_one_clear_error(atari, "pip install ale-py")


def test_the_wheel_is_pure_python_and_holds_every_file(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    sources = [
        path for package in ("envserver", "agentclient") for path in (ROOT / package).rglob("*.*")
    ]
    expected = {str(path.relative_to(ROOT)) for path in sources if path.suffix != ".pyc"}
    assert expected <= set(zipfile.ZipFile(wheel).namelist())
