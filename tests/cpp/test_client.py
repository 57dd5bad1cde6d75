"""The C++ client library. `make test` builds what these run."""

import os
import re
import shutil
import subprocess

import gymnasium
import numpy as np
from gymnasium import spaces

from tests import fakes
from tests.faults import odd_envs
from tests.servers import BIN, ROOT, STEPPER, Server, fake, output_of, run


def test_its_own_tests_pass_under_asan_and_ubsan(server, guarded, keys, vacant, script, tmp_path):
    script(
        observation_space=spaces.Dict(
            arm=spaces.Box(0, 1, (2,)), note=spaces.Tuple([spaces.Text(3, min_length=3)])
        ),
        action_space=spaces.Box(-1, 1, (1,)),
        infos=[{"colour": fakes.Colour.GREEN}],
        echo=True,
        length=1,
    )
    local = gymnasium.make_vec("CartPole-v1", 3, "sync")
    local.reset(seed=5)
    observations = [local.step(np.zeros(3, int))[0] for _ in range(30)][-1]
    certificate = ["--tls-cert", keys / "expired.pem", "--tls-key", keys / "expired.key"]
    edited = shutil.copy(odd_envs.__file__, tmp_path / "edited.py")
    offers = [f"{edited}:Plain", f"{edited}:GlobalSeed", fake("Unsendable")]
    with (
        Server(*(f"--env={each}" for each in offers)) as odd,
        Server("--env=CartPole-v1", *certificate) as expired,
        Server(
            f"--env={fake('Gadget')}", "--debug", "--max-snapshots=2", stdin=subprocess.DEVNULL
        ) as debugging,
    ):
        variables = {
            "TEST_SERVER": server.address,
            "TEST_STEP_PORT": re.search(r"step port (\d+)", server.log)[1],
            "TEST_FOLDER": str(tmp_path),
            "TEST_GUARDED": guarded.address,
            "TEST_EXPIRED": expired.address,
            "TEST_DEBUGGING": debugging.address,
            "TEST_ODD": odd.address,
            "TEST_VACANT": vacant,
            "TEST_KEYS": str(keys),
            "TEST_CARTPOLE_BYTES": observations.tobytes().hex(),
        }
        result = run(ROOT / "build/cpp/client/client_tests", env=os.environ | variables)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[  PASSED  ]" in result.stdout


def test_an_outside_project_finds_the_package_and_steps_an_environment(server, tmp_path):
    source = ROOT / "cpp_client/examples/step"
    subprocess.run(
        ["cmake", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={BIN.parent}"], check=True
    )
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    local = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))
    state, info = local.reset(seed=0)
    while "episode" not in info:
        state, *_, info = local.step(int(state[2] + state[3] > 0))
    assert (
        output_of(run(tmp_path / "step", server.address))
        == f"CartPole-v1: return {info['episode']['l']}\n"
    )


def test_a_lack_of_descriptors_is_an_error_that_says_so():
    with Server("--env", fake("Gadget"), env=os.environ | {"PLACE": "here"}) as own:
        for address in ([own.address], [own.address] * 2):
            said = [
                run(
                    "/usr/bin/prlimit",
                    f"--nofile={limit}",
                    STEPPER,
                    1,
                    0,
                    0,
                    60,
                    *address,
                    input="",
                )
                for limit in range(4, 26, 3)
            ]
            assert {(each.returncode, each.stdout.strip()) for each in said} == {
                (0, "RemoteError: this process has too many open files (see ulimit -n)"),
                (0, "here"),
            }
