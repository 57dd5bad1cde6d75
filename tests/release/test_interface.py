"""What the last release's manual shows is still there, and what it saved still opens."""

import csv
import json
import shutil

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import agentclient
from tests.exact import assert_same_episodes
from tests.forked import run_forked
from tests.release import interface
from tests.servers import ROOT, output_of

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def old(release):
    return json.loads(
        release.run("""
import json
from tests.release.interface import flags, names
print(json.dumps({"names": names(), "flags": flags()}))""")
    )


def accepts_every_call_of(old, new):
    """Parameters keep their places and defaults, and those that are new are optional."""
    required = {name for name, _, default in old if default is None}  # These may gain a default.
    new = [[name, kind, None if name in required else default] for name, kind, default in new]
    places = [[name for name, kind, _ in each if "POSITIONAL" in kind] for each in (old, new)]
    added = [each for each in new if each not in old]
    return (
        all(each in new for each in old)
        and places[1][: len(places[0])] == places[0]
        and all(default is not None or kind.startswith("VAR_") for _, kind, default in added)
    )


def test_every_public_name_is_there_and_accepts_the_same_calls(old):
    new = interface.names()
    assert {"agentclient.RemoteVectorEnv.recv", "agentclient.sb3.RemoteVecEnv"} <= old[
        "names"
    ].keys()
    assert old["names"].keys() - new.keys() == set()
    changed = {
        name: (parameters, new[name])
        for name, parameters in old["names"].items()
        if parameters is not None and not accepts_every_call_of(parameters, new[name])
    }
    assert changed == {}


def test_every_command_has_the_same_flags_and_choices(old):
    new = interface.flags()
    assert {"envserver --env", "agentclient train --algo ppo"} <= old["flags"].keys()
    for flag, before in old["flags"].items():
        assert new[flag] in (before, before and before | {"required": False}), flag


def test_the_specs_that_it_saved_make_environments(release, server):
    saved = release.run(f"""
import agentclient, gymnasium
address = {server.address!r}
for env in gymnasium.make("Remote-v0", address=address), agentclient.make(address):
    print(env.spec.to_json())
    env.close()""")
    specs = [EnvSpec.from_json(line) for line in saved.splitlines()]
    assert [each.entry_point for each in specs] == [
        "agentclient.env:make_by_id",
        "agentclient:make",
    ]
    for spec in specs:
        with gymnasium.make(spec) as env:
            assert_same_episodes(env, gymnasium.make("CartPole-v1"), 20)


def test_a_run_of_format_1_opens_evaluates_and_resumes(server, tmp_path):
    def episodes():
        return list(csv.reader((stored / "episodes.csv").read_text().splitlines()))

    stored = shutil.copytree(ROOT / "tests/learn/format-1", tmp_path / "run")
    policy = agentclient.load(stored)
    assert policy.predict(np.array([1, 0, -0.5], np.float32)) == pytest.approx(
        [0.2742068], abs=1e-6
    )

    local = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1"))
    observation, info = local.reset(seed=0)
    while "episode" not in info:
        observation, *_, info = local.step(policy.predict(observation))
    shown = output_of(
        run_forked("agentclient", "eval", stored, "--server", server.address, "--episodes", 1)
    )
    assert f"mean return {info['episode']['r']:.1f} " in shown

    before = episodes()
    assert agentclient.train(resume=stored, steps=1200)["steps"] == 1200
    assert episodes()[: len(before)] == before
