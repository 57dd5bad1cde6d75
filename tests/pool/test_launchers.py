"""Whole trainings on servers that Ray or mpirun placed, and across a network that breaks."""

import json
import os

import pytest

from agentclient.hosting import pack_files
from envserver.wire import envserver_pb2 as pb
from tests.pool.namespaces import run_apart
from tests.servers import BIN, ROOT


def last_line(output):
    return json.loads(output.splitlines()[-1])


@pytest.mark.timeout(300)
def test_ppo_solves_cartpole_on_ray_although_a_node_is_removed(tmp_path):
    summary = last_line(run_apart("-m", "tests.pool.on_ray", tmp_path))
    assert summary["restarts"] >= 1
    assert summary["evaluation"]["mean_return"] >= 475


def test_the_users_own_files_are_packed_for_ray(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/maze.py").write_text("maze")
    (tmp_path / "mine.py").write_text("mine")
    wrappers = ["mine:Wrapper", "gymnasium.wrappers:TimeAwareObservation"]
    assert pack_files(pb.Source(spec="M=deep/maze.py:make", wrappers=wrappers)) == (
        pb.Source(spec="M=maze.py:make", wrappers=wrappers),
        {"maze.py": b"maze", "mine.py": b"mine"},
    )


@pytest.mark.parametrize("learner", ["agentclient", "agentclient-cpp"])
def test_ppo_solves_cartpole_against_three_servers_of_mpirun(learner, tmp_path):
    variables = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    variables |= {"LEARNER": learner, "PATH": f"{BIN}:{os.environ['PATH']}"}
    flags = ["--out", tmp_path / "run", "--eval-episodes=20"]
    output = run_apart(*flags, program=ROOT / "examples/mpirun.sh", **variables)
    assert "using 3 servers" in output
    assert (
        json.loads((tmp_path / "run/summary.json").read_text())["evaluation"]["mean_return"] >= 475
    )


def test_training_with_tls_and_a_token_survives_a_partition_and_its_healing(tmp_path):
    summary = last_line(run_apart("-m", "tests.pool.partitioned", tmp_path, 30_000))
    lost, found = summary["news"]
    assert summary["far"] in lost
    assert found == f"using the server at {summary['far']} again"
    assert (summary["transport"], summary["stopped_by"], summary["restarts"]) == (
        "grpc",
        "steps",
        2,
    )
    assert summary["evaluation"]["mean_return"] > 150
