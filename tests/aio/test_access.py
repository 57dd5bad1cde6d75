"""Tokens, limits and quotas apply to multiplexed sessions as to any."""

import asyncio

import grpc
import pytest

import agentclient
from agentclient import aio
from agentclient.transport.connection import Connection
from envserver.server.access.users_file import User, add_user, hash_token, remove_user
from envserver.wire import envserver_pb2 as pb
from tests.servers import RawSession, Server, eventually, fake, is_gone


async def test_the_limits_given_to_launch_hold_and_a_closed_place_is_free_at_once(closing):
    limits = {"max_sessions": 2, "max_envs": 7, "max_workers": 5, "max_snapshots": 1, "cpus": 3}
    with agentclient.launch("CartPole-v1", **limits) as server:
        said = closing(Connection(server.address, None, None)).describe()
        assert (said.envs.limit, said.workers.limit, said.cpus) == (7, 5, 3)
        for _ in range(2):
            first, second = [await aio.make(server.address) for _ in range(2)]
            for too_many in (aio.make(server.address), first.clone()):
                with pytest.raises(agentclient.RefusedError, match="on sessions is 2"):
                    await too_many
            with await first.snapshot(), pytest.raises(agentclient.RefusedError, match="snapshots"):
                await second.snapshot()
            await first.close()
            await asyncio.gather((await second.clone()).close(), second.close())
        with (
            agentclient.make(server.address),
            agentclient.make(server.address),
            pytest.raises(agentclient.RefusedError, match="--max-sessions"),
        ):
            await aio.make(server.address)


@pytest.mark.parametrize("limit", [0, 1.5, "3", True])
def test_a_limit_that_is_no_count_is_refused(limit):
    with pytest.raises(agentclient.RefusedError, match="max_sessions is a whole number"):
        agentclient.launch("CartPole-v1", max_sessions=limit)


async def test_another_token_does_not_ride_on_an_admitted_connection(guarded, keys):
    tls = agentclient.Tls(keys / "ca.pem", keys / "client.pem", keys / "client.key")
    async with await aio.make(guarded.address, token="open-sesame", tls=tls) as env:
        with pytest.raises(agentclient.AccessDeniedError, match="the token is wrong"):
            await aio.make(guarded.address, token="guess", tls=tls)
        assert (await env.reset())[0].shape == (4,)


async def test_a_user_has_their_quota_until_they_are_removed(tmp_path, closing):
    (users := tmp_path / "users.toml").write_text("[users]\n")
    add_user(users, User("guest", hash_token("token-of-guest"), False, {"max_sessions": 2}))
    with Server(f"--env={fake('Gadget')}", "--users", users) as server:
        envs = [await aio.make(server.address, token="token-of-guest") for _ in range(2)]
        with pytest.raises(agentclient.RefusedError, match="guest's quota on sessions is 2"):
            await envs[0].clone()
        listed = closing(Connection(server.address, "token-of-guest", None)).list_sessions()
        assert [each.user for each in listed.sessions] == ["guest"] * 2
        pids = [await env.call("pid") for env in envs]
        remove_user(users, "guest")
        eventually(lambda: all(map(is_gone, pids)), 60)
        with pytest.raises(agentclient.ServerUnavailableError):
            await envs[0].reset()


def test_a_bad_envelope_ends_only_its_own_session(server):
    def ask(**fields):
        (answer,) = stream.ask(pb.Request(envelopes=[pb.Envelope(**fields)])).envelopes
        assert answer.session == fields["session"]
        return answer

    opening = pb.Open(protocol_version=1, own_client=True)
    with RawSession(server.address) as stream:
        for number in (1, 2, 3):
            assert pb.Reply.FromString(ask(session=number, open=opening).message).HasField("opened")
        assert "no such request" in ask(session=2, message=b"garbage").ended
        assert ask(session=3, open=opening).HasField("ended")
        vector = pb.Open(protocol_version=1, own_client=True, vector=pb.Vector(num_envs=2))
        assert "single environments" in ask(session=4, open=vector).ended
        assert ask(session=5, cancel=True).HasField("ended")
        snapshot = pb.Request(take_snapshot=pb.TakeSnapshot()).SerializeToString()
        assert pb.Reply.FromString(ask(session=1, message=snapshot).message).snapshot.key
        stream.send(pb.Request(open=opening))
        with pytest.raises((StopIteration, grpc.RpcError)):
            next(stream.replies)
