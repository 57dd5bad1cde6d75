import os
import re
import runpy

import pytest
import torch

import agentclient
from tests.exact import assert_same
from tests.forked import run_forked
from tests.servers import ROOT, Server, assert_succeeds, output_of, run

pytestmark = pytest.mark.extended


@pytest.mark.parametrize(
    ("name", "steps", "saved"), [("dqn", 1300, "cartpole"), ("sac", 150, "pendulum")]
)
def test_sb3_trains_saves_loads_and_evaluates_through_a_server(tmp_path, name, steps, saved):
    result = run_forked(ROOT / f"examples/sb3_{name}.py", steps, cwd=tmp_path)
    assert re.search(r"mean return -?\d+\.\d ±", result.stdout), result.stderr
    assert (tmp_path / f"runs/{name}_{saved}.zip").is_file()


def test_a_users_own_environment_is_served_from_its_file():
    lines = output_of(run("python", ROOT / "examples/own_env.py")).splitlines()
    assert lines[-1] == "(3, -1.0, True, False, {})"


@pytest.mark.parametrize(
    ("name", "ours", "original"),
    [
        ("cleanrl_style_ppo", "agentclient import Async", "gymnasium.vector import Async"),
        ("sb3_subproc", "agentclient.sb3 import", "stable_baselines3.common.vec_env import"),
    ],
)
def test_changing_the_import_changes_no_weight(tmp_path, name, ours, original):
    script, weights = (ROOT / f"examples/{name}.py").read_text(), []
    assert script.count(ours) == 1
    for number, text in enumerate([script, script.replace(ours, original)]):
        (folder := tmp_path / str(number)).mkdir()
        (folder / "script.py").write_text(text)
        result = run("python", "script.py", 1024, cwd=folder)
        assert_succeeds(result)
        saved = torch.load(folder / f"runs/{name}/weights.pt")
        weights.append({key: tensor.numpy() for key, tensor in saved.items()})
    assert_same(*weights)
    made = {path.suffix for path in (tmp_path / "0").rglob("*")}
    assert (".mp4" if name.startswith("cleanrl") else ".zip") in made


def test_the_planner_lands(closing):
    planner = runpy.run_path(ROOT / "examples/plan_lander.py")
    env = closing(agentclient.make(closing(agentclient.launch("LunarLander-v3")).address))
    assert planner["fly"](env, seed=0) > 100  # A crash scores below 0.


def test_the_cross_entropy_planner_runs_forwards():
    last = output_of(run("python", ROOT / "examples/plan_cheetah.py", 30)).splitlines()[-1]
    assert float(last.removeprefix("step 30: return ")) > 10  # Standing still scores about 0.


def test_a_users_own_learner_collects_through_an_offered_policy():
    example = ROOT / "examples/own_learner.py"
    with Server("--env=CartPole-v1", f"--policy=mine={example}:make_policy") as server:
        variables = os.environ | {"ENVSERVER_ADDRESS": server.address}
        shown = output_of(run("python", example, 25, env=variables))
    falls = [*map(int, re.findall(r"fell (\d+) times", shown))]
    assert min(falls) < falls[0] / 2


def test_an_existing_library_trains_on_a_served_multi_agent_task():
    result = run_forked(ROOT / "examples/multi_agent_ppo.py", 750)
    assert re.search(r"mean return after: -\d+\.\d", result.stdout), result.stderr


def test_the_manuals_recurrent_policy_trains_through_the_adapter(tmp_path):
    manual = (ROOT / "docs/training.md").read_text()
    program = re.search(r"```python\n(from sb3_contrib.*?)```", manual, re.DOTALL)[1]
    brief = program.replace("envs).learn(50_000)", "envs, n_steps=8, n_epochs=1).learn(32)")
    (tmp_path / "lstm.py").write_text(brief)
    result = run_forked(tmp_path / "lstm.py", cwd=tmp_path)
    assert (tmp_path / "runs/lstm.zip").is_file(), result.stderr
