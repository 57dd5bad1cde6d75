import os
import socket

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import agentclient
from agentclient import Tls
from envserver.link.tickets import listener_address, redeem
from envserver.server.access.admission import Access
from envserver.text.tokens import read_token
from envserver.wire import envserver_pb2 as pb
from tests.servers import RawSession, Server, assert_one_clear_error, fake, output_of, run

TOKEN = "open-sesame"


def tls(keys, holder="client", ca="ca.pem"):
    return Tls(ca=keys / ca, cert=keys / f"{holder}.pem", key=keys / f"{holder}.key")


@pytest.fixture(scope="module")
def with_token():
    with Server(
        "--env", fake("Gadget"), "--no-calls", env=os.environ | {"ENVSERVER_TOKEN": TOKEN}
    ) as server:
        yield server


def test_a_token_and_a_certificate_admit_a_client_and_are_never_shown(guarded, keys, transport):
    with agentclient.make(guarded.address, token=TOKEN, tls=tls(keys), transport=transport) as env:
        env.reset()
        assert env.step(0)[1] == 1
        with env.spec.make() as again:
            again.reset()
        assert TOKEN not in repr(env.spec) + guarded.log


def test_commands_take_the_same_as_files(guarded, keys):
    files = [
        "--tls-ca",
        keys / "ca.pem",
        "--tls-cert",
        keys / "client.pem",
        "--tls-key",
        keys / "client.key",
    ]
    assert "CartPole" in output_of(
        run("agentclient", "info", guarded.address, *files, "--token-file", keys / "token")
    )
    assert_one_clear_error(run("agentclient", "info", guarded.address, *files), "needs a token")
    untrusting = run("agentclient", "info", guarded.address, "--tls-ca", keys / "stranger-ca.pem")
    assert_one_clear_error(untrusting, "untrusted")


@pytest.mark.parametrize(("token", "complaint"), [(None, "needs a token"), ("open", "is wrong")])
def test_a_missing_or_wrong_token_is_denied(guarded, keys, token, complaint):
    with pytest.raises(agentclient.AccessDeniedError, match=complaint):
        agentclient.make(guarded.address, token=token, tls=tls(keys))


@pytest.mark.parametrize(
    "method",
    [
        "/envserver.v1.EnvServer/Describe",
        "/envserver.v1.EnvServer/Session",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ],
)
def test_every_method_checks_the_token(with_token, method):
    with (
        grpc.insecure_channel(with_token.address) as channel,
        pytest.raises(grpc.RpcError) as denied,
    ):
        next(channel.stream_stream(method)(iter([b""]), metadata=[("authorization", TOKEN)]))
    assert denied.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_health_probe_needs_no_token(with_token):
    with grpc.insecure_channel(with_token.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING


def test_clients_without_a_trusted_certificate_are_turned_away(guarded, keys):
    for settings, complaint in [
        (None, "If the server uses TLS"),
        (Tls(ca=keys / "ca.pem"), "client certificate"),
        (tls(keys, "stranger"), "certificate"),
        (tls(keys, "expired"), "certificate"),
    ]:
        with pytest.raises(agentclient.RemoteError, match=complaint):
            agentclient.make(guarded.address, token=TOKEN, tls=settings)


def test_a_server_without_a_trusted_certificate_is_not_used(guarded, keys):
    with pytest.raises(agentclient.AccessDeniedError, match="untrusted"):
        agentclient.make(guarded.address, token=TOKEN, tls=tls(keys, ca="stranger-ca.pem"))
    with (
        Server(
            "--env",
            "CartPole-v1",
            "--tls-cert",
            keys / "expired.pem",
            "--tls-key",
            keys / "expired.key",
        ) as expired,
        pytest.raises(agentclient.AccessDeniedError, match="expired"),
    ):
        agentclient.make(expired.address, tls=Tls(ca=(keys / "ca.pem").read_bytes()))


def test_listening_beyond_loopback_needs_a_token_and_tls_or_insecure(keys):
    assert_one_clear_error(
        run("envserver", "--env", "CartPole-v1", "--host", "0.0.0.0"), "--insecure"
    )
    cert = keys / "server.pem"
    for access in (Access(token=TOKEN), Access(cert=cert)):
        with pytest.raises(ValueError, match="needs a token"):
            access.check_host("::")
    for access in (Access(TOKEN, cert), Access(insecure=True)):
        assert access.check_host("0.0.0.0") == "0.0.0.0"


def test_a_key_that_does_not_fit_is_a_clear_error(keys):
    flags = ["--tls-cert", keys / "server.pem", "--tls-key", keys / "client.key"]
    assert_one_clear_error(
        run("envserver", "--env", "CartPole-v1", *flags), "belongs to the certificate"
    )


@pytest.mark.parametrize("saved", [b"abc", b"abc\r\n", b"\xef\xbb\xbfabc\n", b"\n  abc \n\n"])
def test_a_token_file_may_be_saved_by_any_editor(tmp_path, saved):
    (tmp_path / "token").write_bytes(saved)
    assert read_token(tmp_path / "token") == "abc"


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (b"\n", "is empty"),
        (b"# mine\nsecret", "one line"),
        ("secret".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_token_file_is_refused_without_quoting_it(tmp_path, saved, complaint):
    (tmp_path / "token").write_bytes(saved)
    with pytest.raises(ValueError, match=complaint) as refused:
        read_token(tmp_path / "token")
    assert "secret" not in str(refused.value)


def test_the_operator_can_turn_off_calls(with_token, monkeypatch):
    monkeypatch.setenv("ENVSERVER_TOKEN", TOKEN)
    with agentclient.make(with_token.address) as env:
        for attempt in (lambda: env.call("add", 1), lambda: env.set_attr("level", 2)):
            with pytest.raises(agentclient.RefusedError, match="--no-calls"):
                attempt()
        assert env.get_attr("level") == 1
        assert "ENVSERVER_TOKEN" not in with_token.workers()[0].environ()


def test_only_the_sessions_owner_can_attach_and_only_once(server):
    with (
        RawSession(server.address) as session,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as idler,
    ):
        ticket = session.open().workers[0].ticket
        idler.connect(listener_address(ticket.listener))
        with pytest.raises(OSError, match="refused the ticket"):
            redeem(pb.Ticket(listener=ticket.listener, key=bytes(32)))
        for descriptor in redeem(ticket):
            assert not os.get_inheritable(descriptor)
            os.close(descriptor)
        with pytest.raises(OSError, match="refused the ticket"):
            redeem(ticket)


def test_auto_uses_tcp_when_the_server_is_on_another_machine(server, monkeypatch):
    monkeypatch.setattr("envserver.link.tickets.listener_address", lambda name: f"\0{name}-away")
    with agentclient.make(server.address) as env:
        env.reset()
        assert env.transport == "tcp"
    with pytest.raises(agentclient.RefusedError, match=r"no shared memory .* on another host"):
        agentclient.make(server.address, transport="shm")
