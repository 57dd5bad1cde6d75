"""The C++ client library. `make test` builds what these run."""

import os
import subprocess

import gymnasium
import numpy as np
from gymnasium import spaces

from tests import fakes
from tests.servers import BIN, ROOT, Server, run


def test_its_own_tests_pass_under_asan_and_ubsan(server, guarded, keys, vacant, script):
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
    with Server(
        "--env",
        "CartPole-v1",
        "--tls-cert",
        keys / "expired.pem",
        "--tls-key",
        keys / "expired.key",
    ) as expired:
        variables = {
            "TEST_SERVER": server.address,
            "TEST_GUARDED": guarded.address,
            "TEST_EXPIRED": expired.address,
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
        run(tmp_path / "step", server.address).stdout
        == f"CartPole-v1: return {info['episode']['l']}\n"
    )
