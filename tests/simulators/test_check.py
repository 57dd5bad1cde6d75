"""`envserver check`."""

import pytest

from tests.servers import output_of, run

ENVS = """
import os, gymnasium, numpy as np

class Good(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}
    def step(self, action):
        return self.observe(), 0.0, False, False, {}
    def observe(self):
        return self.np_random.random(2, np.float32)

class Outside(Good):
    def observe(self):
        return np.array([0, 3], np.float32)

class Unseeded(Good):
    def observe(self):
        return np.random.rand(2).astype(np.float32)

class Global(Unseeded):
    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)
        return super().reset()

class Boastful(Global):
    metadata = {"shareable": True}

class Crashing(Good):
    def step(self, action):
        os.abort()
"""


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("Good", 0, 'declare it with metadata = {"shareable": True}'),
        ("Global", 0, "each needs a process of its own"),
        ("Outside", 1, "observation[1] is 3.0, outside [0.0, 1.0]"),
        ("Unseeded", 1, "use only self.np_random"),
        ("Boastful", 1, "it counts as shareable, but beside a second copy"),
        ("Crashing", 1, "SIGABRT"),
    ],
)
def test_it_says_what_is_wrong_with_a_python_environment(tmp_path, name, code, words):
    (tmp_path / "envs.py").write_text(ENVS)
    result = run("envserver", "check", "--env", f"envs.py:{name}", cwd=tmp_path)
    assert (result.returncode, words in result.stdout) == (code, True), result.stdout


def test_it_checks_libraries_and_programs(walker_files):
    library, program = walker_files
    said = output_of(run("envserver", "check", "--env", f"library={library}", "--exec", program))
    assert "they can share a process" in said and "they can run side by side" in said
    result = run("envserver", "check", "--exec", program, "--env-kwarg", "fault=forgetful")
    assert result.returncode == 1
    assert "Seed every generator with the seed of each reset" in result.stdout


def test_it_checks_a_pettingzoo_environment():
    flags = ["--env", "mpe2.simple_spread_v4:parallel_env", "--steps", 30]
    assert "passes PettingZoo's own tests" in output_of(run("envserver", "check", *flags))
