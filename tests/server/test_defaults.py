"""Who gets in when nobody has set anything up, and where a token goes when nobody has given one."""

import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import agentclient
from envserver.link.kernel import kernel
from tests.servers import BIN, Server, as_account, assert_one_clear_error, assert_succeeds, run

PORTABLE = os.environ | {"ENVSERVER_PORTABLE": "1"}


def info_as(account, address):
    command = [*as_account(account), BIN / "agentclient", "info", address]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.extended
def test_without_a_token_only_the_servers_own_account_and_root_get_in():
    with Server("--env=CartPole-v1", before=as_account(53001)) as server:
        assert_succeeds(info_as(53001, server.address))
        assert_one_clear_error(info_as(53002, server.address), "only its own account", "--insecure")
        agentclient.make(server.address).close()
    with agentclient.launch("CartPole-v1") as launched:
        assert_one_clear_error(info_as(53002, launched.address), "only its own account")
    with Server("--env=CartPole-v1", "--insecure") as server:
        assert_succeeds(info_as(53002, server.address))


@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_a_connection_has_an_owner_only_while_a_process_holds_it(host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with socket.create_connection((host, port)) as client:
            own_port = client.getsockname()[1]
            assert kernel.owners("127.0.0.1", own_port, port) == {os.geteuid()}
            assert kernel.owners("127.0.0.2", own_port, port) == set()
        assert kernel.owners("127.0.0.1", own_port, port) == set()


def test_where_owners_cannot_be_told_a_server_needs_a_token(monkeypatch):
    assert_one_clear_error(run("envserver", "--env=CartPole-v1", env=PORTABLE), "needs a token")
    monkeypatch.setenv("ENVSERVER_PORTABLE", "1")
    with agentclient.launch("CartPole-v1") as launched:
        agentclient.make(launched.address).close()
        assert_one_clear_error(run("agentclient", "info", launched.address), "needs a token")


@pytest.fixture
def listener():
    """A server that notes each call's token. It yields its address and those tokens."""
    seen = []

    class Notes(grpc.GenericRpcHandler):
        def service(self, details):
            seen.append(dict(details.invocation_metadata).get("authorization"))

    server = grpc.server(ThreadPoolExecutor(1), handlers=[Notes()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}", seen
    server.stop(0).wait()


@pytest.mark.parametrize("command", [["agentclient", "bench"], ["agentclient-cpp", "train"]])
@pytest.mark.parametrize(
    ("home", "is_sent"), [("", True), ("localhost:{port}", True), ("{vacant}", False)]
)
def test_the_token_variable_goes_only_to_its_own_server(listener, vacant, command, home, is_sent):
    address, seen = listener
    home = home.format(port=address.rpartition(":")[2], vacant=vacant)
    variables = os.environ | {"ENVSERVER_TOKEN": "mine", "ENVSERVER_ADDRESS": home}
    run(*command, "--server", address, env=variables)
    assert {*seen} == {"Bearer mine" if is_sent else None}  # The flag has won, too.


@pytest.mark.parametrize("command", [["agentclient", "info"], ["agentclient-cpp", "train"]])
def test_it_goes_to_each_server_of_a_file_that_the_variable_names(listener, tmp_path, command):
    address, seen = listener
    (tmp_path / "servers").write_text(address)
    variables = {"ENVSERVER_TOKEN": "mine", "ENVSERVER_ADDRESS": f"@{tmp_path}/servers"}
    run(*command, env=os.environ | variables)
    assert {*seen} == {"Bearer mine"}


def test_it_goes_to_a_launched_server_too(monkeypatch, vacant):
    monkeypatch.setenv("ENVSERVER_TOKEN", "mine")
    monkeypatch.setenv("ENVSERVER_ADDRESS", vacant)
    with agentclient.launch("CartPole-v1") as launched, agentclient.make(launched.address) as env:
        assert env.reset()[1] == {}
