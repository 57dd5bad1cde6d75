import re

import pytest

from tests.servers import ROOT, run


@pytest.mark.parametrize(
    ("name", "steps", "saved"), [("dqn", 1300, "cartpole"), ("sac", 150, "pendulum")]
)
def test_sb3_trains_saves_loads_and_evaluates_through_a_server(tmp_path, name, steps, saved):
    result = run("python", ROOT / f"examples/sb3_{name}.py", steps, cwd=tmp_path)
    assert re.search(r"mean return -?\d+\.\d ±", result.stdout), result.stderr
    assert (tmp_path / f"runs/{name}_{saved}.zip").is_file()


def test_a_users_own_environment_is_served_from_its_file():
    lines = run("python", ROOT / "examples/own_env.py").stdout.splitlines()
    assert lines[-1] == "(3, -1.0, True, False, {})"
