"""The transport tcp: who gets in, and what happens where its port is of no use."""

import contextlib
import socket
import ssl
import threading

import gymnasium
import pytest

import agentclient
from agentclient.transport import served_session as sessions
from agentclient.transport.tcp import redeem_step_ticket
from envserver.wire import envserver_pb2 as pb
from tests.exact import assert_same, assert_same_episodes
from tests.servers import RawSession, Server, assert_one_clear_error, run


@pytest.fixture
def off_host(monkeypatch):
    """The client can have no shared memory."""
    monkeypatch.setattr("envserver.link.tickets.listener_address", lambda name: None)
    sessions._warn_of_fallback.cache_clear()


def redeem(ticket):
    return redeem_step_ticket(ticket, "127.0.0.1", None, 10)


def test_the_flag_fixes_the_port_or_closes_it(off_host):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run("envserver", "--env=CartPole-v1", "--port=0", f"--step-port={port}")
        assert_one_clear_error(result, "--step-port")
    with Server("--env=CartPole-v1", f"--step-port={port}") as server:
        assert f"step port {port};" in server.log
    with Server("--env=CartPole-v1", "--step-port=off") as server:
        with pytest.raises(agentclient.RefusedError, match="it has no step port"):
            agentclient.make(server.address, transport="tcp")
        with agentclient.make(server.address) as env:
            assert env.transport == "grpc"


def test_a_ticket_works_once_and_only_while_its_session_is_open(server):
    with RawSession(server.address) as first, RawSession(server.address) as second:
        ticket, unused = first.open().step_ticket, second.open(own_client=True).step_ticket
        redeem(ticket).close()
        with pytest.raises(OSError, match="cannot be used"):
            redeem(ticket)
        with pytest.raises(Exception, match="no connection has shown"):
            second.ask(pb.Request(use_socket=True))
    with pytest.raises(OSError, match="cannot be used"):
        redeem(unused)


def test_another_sessions_key_is_refused(server):
    with RawSession(server.address) as first, RawSession(server.address) as second:
        ticket = first.open().step_ticket
        ticket.key = second.open().step_ticket.key
        with pytest.raises(OSError, match="refused"):
            redeem(ticket)


@pytest.mark.parametrize("answer", [bytes(32), b""], ids=["talks", "is silent"])
def test_a_stranger_on_the_port_gets_no_key_and_the_client_says_once_why_it_uses_grpc(
    server, off_host, monkeypatch, caplog, answer
):
    heard, keys = [], []

    def listen(stranger):
        for _ in range(2):
            with stranger.accept()[0] as connection:
                connection.sendall(answer)
                heard.append(connection.makefile("rb").read())

    with socket.create_server(("127.0.0.1", 0)) as stranger:

        def through_a_tunnel(ticket, *rest):
            ticket.port = stranger.getsockname()[1]
            keys.append(ticket.key)
            return redeem_step_ticket(ticket, *rest)

        monkeypatch.setattr(sessions, "redeem_step_ticket", through_a_tunnel)
        (thread := threading.Thread(target=listen, args=[stranger], daemon=True)).start()
        for _ in range(2):
            with agentclient.make(server.address) as env:
                assert env.transport == "grpc"
                assert_same_episodes(env, gymnasium.make("CartPole-v1"), 5)
        thread.join(10)
    assert [len(each) for each in heard] == [32, 32]
    assert not {*heard} & {*keys}
    assert caplog.text.count("using gRPC") == 1


@pytest.mark.parametrize("certified", [False, True])
def test_the_step_port_wants_the_servers_tls_and_a_client_certificate(guarded, keys, certified):
    port = int(guarded.log.split("step port ")[1].split(";")[0])
    context = ssl.create_default_context(cafile=keys / "ca.pem")
    if certified:
        context.load_cert_chain(keys / "client.pem", keys / "client.key")
    refusal = contextlib.nullcontext() if certified else pytest.raises(OSError)
    plain = socket.create_connection(("127.0.0.1", port), 10)
    with refusal, context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
        connection.sendall(bytes(32))
        assert connection.recv(1) == b""  # A certificate alone is no ticket.


@pytest.mark.parametrize("moment", ["between steps", "during a step"])
def test_a_session_whose_socket_breaks_goes_on_over_grpc_and_loses_no_step(server, moment):
    with agentclient.make_vec(server.address, 4, env="Gadget", transport="tcp") as envs:
        envs.set_attr("delay", 0.1)
        envs.reset()
        interrupt = envs._driver.fleet.sessions[0]._stream.socket.interrupt
        if moment == "between steps":
            interrupt()
        else:
            threading.Timer(0.05, interrupt).start()
        for step in (1.0, 2.0):
            assert_same(envs.step([1] * 4)[0][:, 0].tolist(), [step] * 4)
        assert envs.transport == "grpc"
