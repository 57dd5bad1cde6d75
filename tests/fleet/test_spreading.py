"""One vector on several servers that all stay up."""

import collections
import time

import gymnasium
import numpy as np
import pytest

import agentclient
from agentclient.servers.placement import Capacity, deal
from agentclient.transport import served_session as session
from tests.exact import assert_same, assert_same_batches
from tests.forked import run_learner
from tests.servers import Server, assert_one_clear_error, assert_succeeds, run


@pytest.mark.parametrize(
    ("mode", "transport"), [("NextStep", "shm"), ("SameStep", "grpc"), ("Disabled", "shm")]
)
def test_results_are_those_of_a_local_vector(addresses, mode, transport):
    local = gymnasium.make_vec("CartPole-v1", 7, "sync", {"autoreset_mode": mode})
    with agentclient.make_vec(addresses, 7, autoreset_mode=mode, transport=transport) as remote:
        assert_same_batches(remote, local, 200)
        assert remote.transport == transport
        assert remote.get_attr("np_random_seed") == tuple(range(5, 12))


def test_environments_are_dealt_by_cores_and_within_limits(addresses):
    with agentclient.make_vec(addresses, 18, workers=1) as envs:
        assert collections.Counter(envs.addresses) == dict(zip(addresses, [5, 10, 3], strict=True))
    with pytest.raises(agentclient.RefusedError, match="no room for 99999 environments"):
        agentclient.make_vec(addresses, 99999)
    assert deal(3, 2, {"a": Capacity(1, 99, held=4), "b": Capacity(1, 4)}) == {"a": 1, "b": 2}
    assert deal(1, 1, {"a": Capacity(1, 9), "b": Capacity(8, 9)}) == {"b": 1}


def test_each_server_has_its_best_transport_and_all_step_at_once(addresses, monkeypatch):
    listeners, redeem = [], session.redeem

    def only_at_the_first_server(ticket):
        listeners.append(ticket.listener)
        if ticket.listener != listeners[0]:
            raise OSError("as if it were on another host")
        return redeem(ticket)

    monkeypatch.setattr(session, "redeem", only_at_the_first_server)
    with agentclient.make_vec(addresses, 4, env="Gadget") as envs:
        assert envs.transport == "mixed"
        envs.reset(seed=0)
        envs.set_attr("delay", 0.5)
        start = time.monotonic()
        envs.step(np.zeros(4, np.int64))
        assert time.monotonic() - start < 1.4  # One server after another would take 1.5 s.

        envs.set_attr("delay", [1.0, 0, 0, 0])
        envs.send(np.zeros(4, np.int64))
        assert envs.recv(3)[-1].tolist() == [1, 2, 3]
        assert envs.recv()[-1].tolist() == [0]


def test_a_failure_names_the_environment_by_its_place_in_the_whole_vector(addresses):
    with agentclient.make_vec(addresses, 4, env="Gadget") as envs:
        envs.reset()
        envs.set_attr("faults", [{}, {}, {}, {"step": "raise"}])
        with pytest.raises(agentclient.EnvRaisedError, match="environment 3 "):
            envs.step(np.zeros(4, np.int64))


def test_servers_with_other_spaces_are_refused_and_both_are_named(addresses):
    with Server("--env=Pendulum-v1") as other:
        with pytest.raises(agentclient.RefusedError, match="same spaces") as refusal:
            agentclient.make_vec([addresses[0], other.address], 2)
        assert addresses[0] in str(refusal.value)
        assert other.address in str(refusal.value)
        for learner in ("agentclient", "agentclient-cpp"):
            result = run_learner(
                learner, "train", "--server", addresses[0], "--server", other.address
            )
            assert_one_clear_error(result, "same spaces", addresses[0], other.address)


def test_servers_with_other_options_get_a_warning(addresses, caplog, tmp_path):
    warning = "differ in name or options"
    with Server("--env=CartPole-v1", "--env-kwarg=max_episode_steps=3") as other:
        agentclient.make_vec([addresses[0], other.address], 2).close()
        assert warning in caplog.text
        flags = ["--server", addresses[0], "--server", other.address, "--out", tmp_path / "run"]
        result = run("agentclient-cpp", "train", *flags, "--steps=8", "--eval-episodes=0")
        assert warning in result.stdout + result.stderr


def test_without_restarts_an_absent_server_is_an_error(addresses, vacant):
    with pytest.raises(agentclient.ServerUnavailableError, match=vacant):
        agentclient.make_vec([addresses[0], vacant], 2)


@pytest.mark.parametrize("learner", ["agentclient", "agentclient-cpp"])
def test_a_learner_ends_with_the_weights_that_one_server_gives(addresses, learner, tmp_path):
    weights = []
    for name, servers in [("one", addresses[:1]), ("three", addresses)]:
        flags = [f"--server={address}" for address in servers]
        flags += ["--steps=1024", "--eval-episodes=0", "--transport=grpc", "--out", tmp_path / name]
        assert_succeeds(result := run_learner(learner, "train", *flags))
        weights.append((tmp_path / name / "policy.safetensors").read_bytes())
    assert "using 3 servers at" in result.stdout
    assert_same(*weights)
