"""Where a remote environment would differ from a local one without a word."""

import os
import sys

import numpy as np
import pytest
from pettingzoo.classic import tictactoe_v3

import agentclient
from agentclient.servers.ray_actor import Host
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import THREAD_VARIABLES
from tests.exact import assert_same
from tests.servers import ROOT, Server, output_of, run

ODD = f"{ROOT}/tests/faults/odd_envs.py"


@pytest.fixture(scope="module")
def server():
    offers = [f"{ODD}:OwnSpace", f"{ODD}:Field", "InvertedPendulum-v5"]
    offers.append("turns=pettingzoo.classic.tictactoe_v3:env")
    variables = {k: v for k, v in os.environ.items() if k not in THREAD_VARIABLES}
    with Server(*(f"--env={each}" for each in offers), env=variables) as started:
        yield started


def test_an_array_that_is_read_as_an_attribute_cannot_be_written_into(server):
    with agentclient.make(server.address, env="InvertedPendulum-v5") as env:
        with pytest.raises(ValueError, match="read-only"):
            env.unwrapped.data.qpos[:] = 0.5
        (own := env.get_attr("data.qpos"))[:] = 0.5
        env.unwrapped.data.qpos = own
        assert env.unwrapped.data.qpos.tolist() == [0.5, 0.5]


def test_the_turn_can_be_given_to_another_player(server):
    def play(env):
        env.reset(seed=0)
        env.unwrapped.agent_selection = "player_2"
        chosen = env.agent_selection
        env.step(0)
        return chosen, env.agent_selection, env.observe("player_2")

    with agentclient.make_aec(server.address, env="turns") as env:
        assert_same(play(env), play(tictactoe_v3.env()))
        env.call("reset")
        assert env.agent_selection == "player_1"


def test_a_subclass_of_a_standard_space_gets_one_warning(server):
    with pytest.warns(UserWarning, match="Legal arrives as a plain Discrete") as caught:
        agentclient.make_vec(server.address, 2, env="OwnSpace").close()
    assert len(caught) == 1


def test_the_number_of_workers_changes_no_bit_of_a_long_sum(server):
    def play(workers):
        with agentclient.make_vec(server.address, 2, env="Field", workers=workers) as envs:
            envs.reset(seed=0)
            return [envs.step(np.zeros(2, int))[0] for _ in range(10)]

    assert_same(play(1), play(2))


def test_the_threads_that_ray_gives_an_actor_are_not_each_workers(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("PYTHONPATH", "")
    host, source = Host(), pb.Source(spec=f"{ODD}:Plain").SerializeToString()
    try:
        with agentclient.make_vec(host.start(source, {}, {}, ["--cpus=2"]), 2) as envs:
            assert envs.call("blas_threads") == (({1}, "1"),) * 2
    finally:
        host.stop()


def test_info_tells_what_the_workers_run_and_not_what_the_server_does(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nENVSERVER_PURE=1 exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    with Server("--env=CartPole-v1", "--python", python) as server:
        shown = output_of(run("agentclient", "info", server.address))
    assert "its workers run pure Python" in shown
