"""Scenarios in which servers go and come. Python's client and C++'s must do the same in each."""

import contextlib
import os
import subprocess

import numpy as np
import pytest

import agentclient
from tests.servers import STEPPER, Server, eventually, fake


def named(place, *flags, env=None):
    """A server whose environments say that they are at `place`, which is one letter."""
    offer = [f"--env={env}"] if env else [f"--env={fake('Gadget')}", "--env-kwarg=length=0"]
    return Server(*offer, "--cpus=1", *flags, env=os.environ | {"PLACE": place})


def same_port(server):
    return f"--port={server.address.rpartition(':')[2]}"


def python_lines(addresses, num_envs, servers, max_restarts, timeout):
    """What cpp_client/client/tests/stepper.cc prints."""
    options = {"servers": servers or None, "timeout": timeout, "transport": "tcp"}
    if max_restarts >= 0:
        options |= {"on_failure": "restart", "max_restarts": max_restarts}
    given = addresses[0] if len(addresses) == 1 else addresses
    try:
        with agentclient.make_vec(given, num_envs, **options) as envs:
            _, infos = envs.reset(seed=0)
            while True:
                failed = infos.get("_env_failure", [False] * num_envs)
                places = zip(envs.call("variable", "PLACE"), failed, strict=True)
                yield " ".join(place + "!" * bool(each) for place, each in places)
                *_, infos = envs.step(np.zeros(num_envs, np.int64))
    except agentclient.RemoteError as error:
        kinds = (agentclient.ServerUnavailableError, agentclient.RefusedError, Exception)
        yield f"{next(each for each in kinds if isinstance(error, each)).__name__}: {error}"


def cpp_lines(addresses, *numbers):
    command = [STEPPER, *map(str, numbers), *addresses]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as stepper:
        while line := stepper.stdout.readline():
            yield line.strip()
            print(file=stepper.stdin, flush=True)


class Clients:
    """A vector of each client. `places` has a letter for each environment, once they agree."""

    def __init__(self, addresses, num_envs, servers=0, max_restarts=10, timeout=60):
        given = (addresses, num_envs, servers, max_restarts, timeout)
        self._lines = [python_lines(*given), cpp_lines(*given)]
        self.last = [next(lines) for lines in self._lines]
        self._failures = [np.zeros(num_envs, int) for _ in self._lines]

    def step(self):
        self.last = [next(lines) for lines in self._lines]
        for line, failures in zip(self.last, self._failures, strict=True):
            if "Error" not in line:
                failures += ["!" in word for word in line.split()]

    def assert_at(self, places):
        assert self.last == [" ".join(places)] * 2

    def assert_they_reach(self, places, failures):
        """`failures` says how often each environment has been cut short by then."""

        def have_arrived():
            self.step()
            assert "Error" not in str(self.last)
            return self.last == [" ".join(places)] * 2

        eventually(have_arrived, 30)
        self.step()
        assert [each.tolist() for each in self._failures] == [failures] * 2

    def assert_they_raised(self, kind, *fragments):
        for line in self.last:
            assert line.startswith(f"{kind}: ")
            assert all(fragment in line for fragment in fragments), line

    def close(self):
        for lines in self._lines:
            lines.close()


@pytest.fixture
def start():
    """As `named`. The server stops with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(named(*flags, **options))


@pytest.fixture(scope="module")
def lasting():
    """The addresses of `a`, which has one core, and of `b`, which has three."""
    with named("a") as a, named("b", "--cpus=3") as b:
        yield [a.address, b.address]


def kill(server):
    server.process.kill()
    server.process.wait()


def test_a_lost_servers_workers_go_where_cores_are_least_busy_and_return(lasting, start, closing):
    lost = start("x", "--cpus=2")
    clients = closing(Clients([lost.address, *lasting], 6))
    clients.assert_at("xxabbb")
    kill(lost)
    clients.assert_they_reach("bbabbb", failures=[1, 1, 0, 0, 0, 0])
    start("y", same_port(lost))
    clients.assert_they_reach("yyabbb", failures=[2, 2, 0, 0, 0, 0])


def test_an_absent_server_is_taken_to_be_a_typical_one(lasting, start, closing, vacant):
    absent = vacant.replace("127.0.0.1", "127.0.0.2")  # The fixture holds the other.
    clients = closing(Clients([*lasting, absent], 7))
    clients.assert_at("abbbabb")
    start("x", "--host=127.0.0.2", f"--port={absent.rpartition(':')[2]}")
    clients.assert_they_reach("abbbxxx", failures=[0, 0, 0, 0, 1, 1, 1])


def test_a_loss_that_is_not_made_up_for_names_the_server_and_the_reason(lasting, start, closing):
    lost = start("x")
    both = [lasting[0], lost.address]
    scenarios = {
        "lost the server": Clients(both, 2, max_restarts=-1),
        "giving up after 0 restarts": Clients(both, 2, max_restarts=0),
        "stopped or was cut off": Clients([lost.address], 1),
        "have no place": Clients([lost.address], 1, servers=1, timeout=2),
    }
    kill(lost)
    for reason, clients in scenarios.items():
        closing(clients).step()
        clients.assert_they_raised("ServerUnavailableError", lost.address, reason)


def test_two_addresses_of_one_server_count_once(lasting, start, closing):
    a, lost = lasting[0], start("x")
    alias = a.replace("127.0.0.1", "localhost")
    Clients([alias, a], 2, servers=2, timeout=1).assert_they_raised(
        "ServerUnavailableError", "only 1 of 2 servers"
    )
    clients = closing(Clients([alias, a, lost.address], 4))
    clients.assert_at("aaxx")
    kill(lost)
    clients.assert_they_reach("aaaa", failures=[0, 0, 1, 1])
    start("y", same_port(lost))  # Meanwhile the second address has not passed for a newcomer.
    clients.assert_they_reach("aayy", failures=[0, 0, 2, 2])


def test_a_server_that_has_taken_an_announced_port_is_never_used(lasting, start, closing, tmp_path):
    (tmp_path / "!by-hand.address").write_text(lasting[0])  # Its name sorts first.
    lost = start("x", "--announce", tmp_path)
    earlier = closing(Clients([f"@{tmp_path}"], 2))
    earlier.assert_at("ax")
    kill(lost)
    start("s", same_port(lost))
    earlier.assert_they_reach("aa", failures=[0, 1])
    closing(Clients([f"@{tmp_path}"], 2)).assert_at("aa")
    start("y", "--announce", tmp_path)
    earlier.assert_they_reach("ay", failures=[0, 2])


def test_an_announcement_without_an_id_is_ignored_if_its_spaces_differ(start, closing, tmp_path):
    (tmp_path / "!stale.address").write_text(start("s", env="CartPole-v1").address)
    start("x", "--announce", tmp_path)
    closing(Clients([f"@{tmp_path}"], 2)).assert_at("xx")
