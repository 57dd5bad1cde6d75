"""Brief trainings on servers that Ray, mpirun or SLURM placed."""

import json
import os
import re
from pathlib import Path

import pytest

from agentclient.servers.ray_actor import pack_files
from envserver.wire import envserver_pb2 as pb
from tests.fleet.namespaces import last_line, run_apart
from tests.servers import BIN, ROOT

pytestmark = pytest.mark.extended

MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
SLOW_TO_SAVE = """#!/bin/sh
trap 'sleep 0.5; echo saved $3; exit 0' TERM
sleep 0.5
while grep -qsx mpirun /proc/[0-9]*/comm; do sleep 0.1; done
kill $PPID  # As a scheduler would.
while true; do sleep 0.1; done
"""


@pytest.mark.timeout(300)
def test_a_training_on_ray_finishes_although_a_node_is_removed(tmp_path):
    summary = last_line(run_apart("-m", "tests.fleet.on_ray", tmp_path))
    assert summary["restarts"] >= 1
    assert (summary["stopped_by"], summary["evaluation"]["episodes"]) == ("steps", 2)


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
    (tmp_path / "deep/libsim.so").write_text("sim")
    packed = pack_files(pb.Source(spec="deep/libsim.so"))
    assert packed == (pb.Source(spec="libsim.so"), {"libsim.so": b"sim"})
    assert pack_files(program := pb.Source(spec="exec:python a.py:1")) == (program, {})


@pytest.mark.parametrize("learner", ["agentclient", "agentclient-cpp"])
def test_a_learner_trains_on_three_servers_of_mpirun(learner, tmp_path):
    variables = MPI_AS_ROOT | {"LEARNER": learner, "PATH": f"{BIN}:{os.environ['PATH']}"}
    flags = ["--out", tmp_path / "run", "--steps=2048", "--eval-episodes=2"]
    output = run_apart(*flags, program=ROOT / "examples/mpirun.sh", **variables)
    assert "using 3 servers" in output
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["steps"], summary["restarts"], summary["evaluation"]["episodes"]) == (
        2048,
        0,
        2,
    )


def test_the_mpi_script_waits_for_a_checkpoint_and_cleans_up_after_mpirun_has_ended(tmp_path):
    (learner := tmp_path / "learner").write_text(SLOW_TO_SAVE)
    learner.chmod(0o755)
    # mpirun finds no envserver on this PATH, and so ends at once.
    variables = {"LEARNER": str(learner), "PATH": os.defpath + ":/usr/sbin"}
    output = run_apart(program=ROOT / "examples/mpirun.sh", **variables, **MPI_AS_ROOT)
    assert not Path(re.search("saved @(.+)", output)[1]).exists()


@pytest.mark.timeout(300)
def test_slurm_jobs_train_save_when_their_time_is_up_and_leave_no_key(tmp_path):
    exit_codes = last_line(run_apart("-m", "tests.fleet.on_slurm", tmp_path))
    assert exit_codes == {"whole": 0, "cut-short": 130}  # As the learner ends when it is stopped.
    assert "using 2 servers at node" in (tmp_path / "whole.log").read_text()
    assert "Continue with --resume" in (tmp_path / "cut-short.log").read_text()
    assert not list(tmp_path.glob("envserver-*"))
