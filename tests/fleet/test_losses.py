"""Servers that go, and come back."""

import collections
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import agentclient
from tests.fleet.conftest import OFFERS
from tests.servers import BIN, Server, eventually, fake, freeze


def frail(*flags):
    return Server(*OFFERS, "--cpus=2", *flags)


def port_of(address):
    return f"--port={address.rpartition(':')[2]}"


class Stepper:
    """Steps, and counts each environment's reports of failure."""

    def __init__(self, envs, first_ready=False):
        self.envs, self.first_ready = envs, first_ready
        self.failures, self.causes = collections.Counter(), set()
        self.idle = np.arange(envs.num_envs)
        envs.reset(seed=0)

    def __call__(self, times=1):
        for _ in range(times):
            actions = np.zeros(len(self.idle), np.int64)
            if self.first_ready:
                self.envs.send(actions, self.idle)
                _, _, _, truncated, infos, self.idle = self.envs.recv()
            else:
                _, _, _, truncated, infos = self.envs.step(actions)
            if "env_failure" in infos:
                failed = infos["_env_failure"]
                assert truncated[failed].all()
                self.failures.update(self.idle[failed].tolist())
                self.causes.update(infos["env_failure"][failed])
        return self


@pytest.mark.parametrize(("transport", "first_ready"), [("shm", False), ("grpc", True)])
def test_a_lost_servers_environments_move_to_the_others_and_back(addresses, transport, first_ready):
    options = {"env": "Endless", "transport": transport, "on_failure": "restart"}
    with frail() as server:
        envs = agentclient.make_vec([server.address, *addresses[:2]], 5, **options)
        envs.set_attr("level", 7)
        step = Stepper(envs, first_ready)(3)
        assert envs.addresses[:2] == (server.address,) * 2
        server.process.kill()
    eventually(lambda: len(step(10).failures) == 2, 30)
    assert step(50).failures == {0: 1, 1: 1}
    assert all(server.address in cause for cause in step.causes)
    assert set(envs.addresses[:2]) <= set(addresses[:2])
    assert envs.get_attr("level") == (7,) * 5

    with frail(port_of(server.address)) as again:
        eventually(lambda: step(10).failures == {0: 2, 1: 2}, 30)
        assert envs.addresses[:2] == (again.address,) * 2
        assert envs.get_attr("level") == (7,) * 5
        assert step(50).failures == {0: 2, 1: 2}
        envs.close()


def test_a_server_that_is_absent_at_first_is_used_once_it_is_there(addresses, vacant):
    address = vacant.replace("127.0.0.1", "127.0.0.2")  # The fixture holds the other.
    options = {"env": "Endless", "on_failure": "restart"}
    with agentclient.make_vec([address, addresses[0]], 4, **options) as envs:
        assert set(envs.addresses) == {addresses[0]}
        step = Stepper(envs)
        with frail("--host=127.0.0.2", port_of(address)):
            eventually(lambda: step(10).envs.addresses[0] == address, 30)
            assert step(10).failures == {0: 1, 1: 1}


def test_a_frozen_server_is_left_for_one_that_is_announced_later(tmp_path):
    options = {"env": "Endless", "on_failure": "restart", "transport": "grpc", "timeout": 4}
    with frail("--announce", tmp_path) as first:
        step = Stepper(envs := agentclient.make_vec(f"@{tmp_path}", 2, **options))
        with frail("--announce", tmp_path) as second:
            freeze(first.process.pid)
            assert step(5).failures == {0: 1, 1: 1}
            assert set(envs.addresses) == {second.address}
            first.process.kill(), second.process.kill()
            with pytest.raises(agentclient.ServerUnavailableError, match="have no place"):
                step()
    envs.close()


def test_the_lost_go_where_workers_are_free_although_the_file_has_gone(addresses, tmp_path):
    with frail("--cpus=3") as lost, frail("--cpus=1", "--max-workers=2") as full:
        (listed := tmp_path / "servers").write_text(f"{lost.address} {full.address} {addresses[0]}")
        options = {"workers": 3, "servers": 3, "on_failure": "restart", "timeout": 20}
        with agentclient.make_vec(f"@{listed}", 5, env="Endless", **options) as envs:
            step = Stepper(envs)
            listed.unlink(), lost.process.kill()
            eventually(lambda: len(step().failures) == 3, 30)
            assert envs.addresses.count(full.address) == 2


def test_a_server_that_dies_while_the_vector_opens_counts_as_lost(addresses, tmp_path):
    flags = [f"--env={fake('Gadget')}", f"--env-kwarg=orders={tmp_path / 'orders'}"]
    with Server(*flags) as server, ThreadPoolExecutor() as threads:
        eventually(lambda: not server.workers())
        (tmp_path / "orders").write_text("hang")
        both = [server.address, addresses[0]]
        opening = threads.submit(agentclient.make_vec, both, 3, env="Gadget", on_failure="restart")
        eventually(server.workers, 60)
        server.process.kill()
        with opening.result() as envs:
            assert set(Stepper(envs)().envs.addresses) == {addresses[0]}


def test_without_restarts_a_loss_is_an_error_that_names_the_server(addresses):
    with frail() as server, agentclient.make_vec([addresses[0], server.address], 2) as envs:
        step = Stepper(envs)
        server.process.kill()
        with pytest.raises(agentclient.ServerUnavailableError, match=server.address):
            eventually(lambda: not step())


@pytest.mark.parametrize("flags", [[], ["--transport=grpc", "--first-ready"]], ids=["shm", "grpc"])
def test_the_cpp_learner_outlasts_a_server_and_returns_to_it(addresses, flags, tmp_path):
    with frail() as server:
        command = [BIN / "agentclient-cpp", "train", *flags, "--steps=1e9", "--out", tmp_path / "r"]
        command += ["--workers=2", *(f"--server={each}" for each in (addresses[0], server.address))]
        learner = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        lines = iter(learner.stdout)
        assert any(line.startswith("step ") for line in lines)
        server.process.kill()
    try:
        assert any("moving its environments" in line for line in lines)
        with frail(port_of(server.address)) as again:
            assert any(f"using the server at {again.address} again" in line for line in lines)
            for _ in range(2):
                assert any("moved to the server" in line for line in lines)
            learner.send_signal(signal.SIGINT)
            assert learner.wait(30) == 130
    finally:
        learner.kill()
        learner.communicate()
    assert json.loads((tmp_path / "r/summary.json").read_text())["restarts"] == 4
