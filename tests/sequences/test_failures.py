"""Sequences that fail midway, take long, are interrupted, watched or recycled."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import agentclient
from agentclient.transport.connection import Connection
from envserver.wire import envserver_pb2 as pb
from tests.sequences.checks import assert_same_as_stepping
from tests.servers import Server, eventually, fake, is_gone

RAISE, EXIT, SEGFAULT, HANG = 2, 3, 4, 5  # Actions of a Puppet.


def with_fault(fault, step):
    actions = np.zeros((9, 3), int)
    actions[step, 1] = fault
    return actions


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (RAISE, agentclient.EnvRaisedError),
        (SEGFAULT, agentclient.EnvCrashedError),
        (HANG, agentclient.EnvTimeoutError),
    ],
)
def test_a_failure_names_its_step_and_its_environment(make_vec, fault, kind):
    envs = make_vec("Puppet", 3, workers=2, timeout=2)
    envs.reset()
    with pytest.raises(kind, match="at step 3 of the sequence, environment 1") as raised:
        envs.step_many(with_fault(fault, 3))
    assert (raised.value.step, raised.value.env_index) == (3, 1)
    with pytest.raises(agentclient.RefusedError, match="environment 0 needs a reset"):
        envs.step([0] * 3)


def test_a_single_environment_names_the_step_and_goes_on(make):
    env = make("Puppet")
    env.reset()
    with pytest.raises(agentclient.EnvRaisedError, match=r"at step 2 .* reactor melted"):
        env.step_many([0, 0, RAISE, 0])
    assert env.step_many([0]).observations[0, 0] == 3


@pytest.mark.parametrize("last_only", [False, True])
@pytest.mark.parametrize(
    ("fault", "step", "mode"),
    [(RAISE, 0, "SameStep"), (SEGFAULT, 3, "NextStep"), (EXIT, 8, "SameStep")],
)
def test_a_restart_midway_gives_what_single_steps_do(make_vec, fault, step, mode, last_only):
    options = {"workers": 2, "on_failure": "restart", "autoreset_mode": mode}
    many, other = make_vec("Puppet", 3, **options), make_vec("Puppet", 3, **options)
    many.reset(seed=1), other.reset(seed=1)
    assert_same_as_stepping(many, other, with_fault(fault, step), last_only)
    assert many.restarts == other.restarts > 0


def test_episodes_within_a_sequence_clear_the_count_of_failures(make_vec):
    envs = make_vec("Puppet", 1, on_failure="restart", max_restarts=1, autoreset_mode="SameStep")
    envs.reset()
    envs.step_many([[each] for each in [RAISE, 0, 0, 0, 0, 0] * 3])
    assert envs.restarts == 3
    with pytest.raises(agentclient.EnvRaisedError, match=r"at step 2 .*giving up"):
        envs.step_many([[RAISE], [0], [RAISE]])


def test_a_lost_server_costs_its_environments_one_episode(server):
    with Server(f"--env={fake('Gadget')}") as frail:
        addresses = [frail.address, server.address]
        options = {"env": "Gadget", "on_failure": "restart", "transport": "tcp"}
        envs = agentclient.make_vec(addresses, 2, **options)
        envs.reset()
        envs.set_attr("delay", 0.1)
        threading.Timer(0.2, frail.process.kill).start()
        steps = envs.step_many([[0, 0]] * 10)
    with envs:
        assert steps.truncated.sum(0).tolist() == [1, 0]
        assert frail.address in steps.info_of(0, 0)["env_failure"]
        assert steps.observations[:5, 1, 0].tolist() == [1, 2, 3, 4, 5]


def test_the_timeout_counts_for_each_step(make_vec):
    envs = make_vec("Gadget", 1, timeout=2)
    envs.reset()
    envs.set_attr("delay", 0.5)
    envs.set_attr("length", 0)
    assert len(envs.step_many([[0]] * 11)) == 11  # Past the timeout, and a relay's grace too.


def test_ctrl_c_ends_the_call_and_the_work(make_vec, ctrl_c_after):
    envs = make_vec("Gadget", 1)
    envs.reset()
    envs.set_attr("delay", 0.05)
    (pid,) = envs.call("pid")
    ctrl_c_after(0.3)
    with pytest.raises(KeyboardInterrupt):
        envs.step_many([[0]] * 3000)
    envs.close()
    eventually(lambda: is_gone(pid), 30)


def test_a_watcher_sees_pictures_and_returns_during_a_sequence(server):
    with agentclient.make_vec(
        server.address, 1, env="CartPole-v1", render_mode="rgb_array"
    ) as envs:
        envs.reset()
        session, pictures, episodes = envs._driver.fleet.sessions[0].id, set(), []

        def go_on():
            with pytest.raises(agentclient.RemoteError):
                envs.step_many(np.zeros((2_000_000, 1), int), observations="last")

        (pid,) = (worker.pid for worker in envs._driver.workers)
        (stepping := threading.Thread(target=go_on)).start()
        deadline = time.monotonic() + 60
        for view in Connection(server.address, None, None).watch(
            pb.WatchRequest(session_id=session)
        ):
            episodes += view.episodes
            pictures.add(view.SerializeToString()[:100_000]) if view.HasField("image") else None
            if (len(pictures) > 2 and episodes) or time.monotonic() > deadline:
                break
        assert stepping.is_alive()
        os.kill(pid, signal.SIGKILL)
        stepping.join()
    assert len(pictures) > 2
    assert episodes


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_recycling_in_the_middle_changes_no_result(server, mode):
    with (
        Server(f"--env={fake('Gadget')}", "--max-worker-memory-mb=150") as recycling,
        agentclient.make_vec(recycling.address, 1, autoreset_mode=mode) as many,
        agentclient.make_vec(server.address, 1, env="Gadget", autoreset_mode=mode) as other,
    ):
        many.set_attr("leak_mb", 30)
        many.reset(seed=1), other.reset(seed=1)
        assert_same_as_stepping(many, other, [[at % 2] for at in range(8)])
        assert "recycling" in recycling.log
