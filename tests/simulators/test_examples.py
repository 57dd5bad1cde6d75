"""The simulators in examples/, and the manual's."""

import json
import os
import re
import subprocess

import gymnasium
import numpy as np
import pytest

import agentclient
from envserver.sdk import SDK_PATH
from tests.fleet.namespaces import run_apart
from tests.fleet.test_launchers import MPI_AS_ROOT
from tests.forked import run_forked
from tests.servers import BIN, ROOT, assert_one_clear_error, output_of, run
from tests.simulators.building import LIBRARY, build

CMAKE = """cmake_minimum_required(VERSION 3.22)
project(sim C)
find_package(envserver CONFIG REQUIRED)
add_executable(walker {source})
target_link_libraries(walker envserver::sdk)
"""


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    library = tmp_path_factory.mktemp("cartpole") / "libcartpole.so"
    return build("c++", "examples/simulators/cartpole.cc", library, *LIBRARY)


@pytest.fixture(scope="module")
def heat(tmp_path_factory):
    program, sdk = tmp_path_factory.mktemp("heat") / "heat", SDK_PATH / "envserver"
    return build("gfortran", "examples/simulators/heat.f90", program, f"{sdk}.f90", f"{sdk}.c")


def test_the_cartpole_library_has_gymnasiums_physics(cartpole, closing):
    env = closing(agentclient.make(closing(agentclient.launch(str(cartpole))).address))
    twin = gymnasium.make("CartPole-v1").unwrapped
    twin.reset()
    twin.state, terminated = env.reset(seed=0)[0], False
    while not terminated:
        (observation, _, terminated, *_), expected = env.step(1), twin.step(1)
        np.testing.assert_allclose(observation, expected[0], atol=1e-5)
        assert terminated == expected[2]


def test_the_fortran_solver_passes_the_check_and_heats(heat, closing):
    output_of(run("envserver", "check", "--exec", heat, "--env-kwarg", "loss=0.02"))
    env = closing(agentclient.make(closing(agentclient.launch(exec=str(heat))).address))
    env.reset(seed=500)
    steps = env.step_many(np.zeros((99, 1), np.float32))
    assert steps.truncated.tolist() == [False] * 49 + [True]
    left, middle, right, goal = steps.observations[-1]
    assert left > middle > right > 0 and goal == pytest.approx(0.6)
    assert steps.rewards[-1] == pytest.approx(goal - middle)


def test_a_runs_files_never_start_its_program(heat, tmp_path):
    flags = ["--steps=256", "--num-envs=2", "--eval-episodes=2", "--out", tmp_path]
    output_of(run_forked("agentclient", "train", "--exec", heat, *flags))
    assert_one_clear_error(run_forked("agentclient", "eval", tmp_path), f"--exec={heat}")
    output_of(run_forked("agentclient", "eval", tmp_path, "--exec", heat, "--episodes=2"))


@pytest.mark.parametrize("form", ["--env", "--exec"])
def test_bench_times_a_simulator(walker_files, form):
    flags = [form, walker_files[form == "--exec"], "--num-envs=2", "--seconds=0.05"]
    assert "shared memory" in output_of(run("agentclient", "bench", *flags))


def test_cmake_finds_the_header(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        CMAKE.format(source=ROOT / "tests/simulators/walker.c")
    )
    sdk = output_of(run("envserver", "--sdk-path")).strip()
    for flags in (["-B", "build", f"-DCMAKE_PREFIX_PATH={sdk}"], ["--build", "build"]):
        subprocess.run(["cmake", *flags], cwd=tmp_path, check=True)
    assert (tmp_path / "build/walker").is_file()


@pytest.mark.extended
def test_the_manuals_solver_goes_from_its_main_to_a_policy(tmp_path):
    page = (ROOT / "docs/simulators.md").read_text()
    source, script = re.search(r"```c\n(.*?)```.*?```sh\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / "tank.c").write_text(source)
    script = re.sub(r"--steps \d+", "--steps 2048", script)
    variables = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=variables, check=True)
    assert (tmp_path / "runs/tank/policy.safetensors").is_file()


@pytest.mark.extended
def test_the_cpp_learner_trains_on_the_library_on_three_servers_of_mpirun(cartpole, tmp_path):
    variables = MPI_AS_ROOT | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    variables |= {"LEARNER": "agentclient-cpp", "ENV_SPEC": str(cartpole)}
    flags = ["--out", tmp_path / "run", "--steps=4096", "--eval-episodes=2"]
    assert "using 3 servers" in run_apart(*flags, program=ROOT / "examples/mpirun.sh", **variables)
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["steps"], summary["restarts"]) == (4096, 0)


@pytest.mark.extended
def test_a_program_may_sit_behind_mpirun(walker_files):
    flags = ["--exec", f"mpirun -n 1 {walker_files[1]}", "--steps=20"]
    said = run_apart("check", *flags, program=BIN / "envserver", **MPI_AS_ROOT)
    assert "they can run side by side" in said
