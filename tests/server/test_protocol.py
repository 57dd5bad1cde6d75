"""The protocol as docs/protocol.md tells it, without agentclient."""

import random
import struct

import grpc
import gymnasium
import msgpack
import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import agentclient
from envserver.wire import envserver_pb2 as pb
from tests.exact import assert_same_episodes
from tests.servers import RawSession, Server, eventually


def test_a_client_needs_only_the_schema_struct_and_msgpack(server):
    local = gymnasium.make("CartPole-v1")
    local.reset(seed=7)
    with RawSession(server.address) as session:
        layout = session.open(env="CartPole-v1", vector=pb.Vector(num_envs=1)).workers[0].layout
        session.command(reset=pb.Reset(seeds=msgpack.packb([7])))
        actions = bytearray(layout.action_size)
        struct.pack_into("<q", actions, layout.actions[0].offset, 1)
        frame = session.command(step=pb.Frame(data=bytes(actions))).frame
    observation = struct.unpack_from("<4f", frame.data, layout.observations[0].offset)
    assert list(observation) == local.step(1)[0].tolist()
    assert struct.unpack_from("<d", frame.data, layout.rewards.offset) == (1.0,)
    assert frame.side == b""


def test_a_step_of_some_rows_has_them_first_in_its_frames(server):
    local = gymnasium.make("CartPole-v1")
    local.reset(seed=9)
    with RawSession(server.address) as session:
        vector = pb.Vector(num_envs=5, worker_sizes=[2, 3])
        layout = session.open(env="CartPole-v1", vector=vector).workers[1].layout
        session.command(worker=1, reset=pb.Reset(rows=[2], seeds=msgpack.packb([9])))
        actions = bytearray(layout.action_size)
        struct.pack_into("<q", actions, layout.actions[0].offset, 1)
        step = pb.Frame(data=bytes(actions), side=msgpack.packb({"rows": [2]}))
        frame = session.command(worker=1, step=step).frame
    observation = struct.unpack_from("<4f", frame.data, layout.observations[0].offset)
    assert list(observation) == local.step(1)[0].tolist()


def test_a_single_environments_numeric_info_is_a_map(server):
    with RawSession(server.address) as session:
        step = pb.Frame(data=bytes(session.open(env="Puppet").workers[0].layout.action_size))
        session.command(reset=pb.Reset())
        sides = [session.command(step=step).frame.side for _ in range(2)]
    assert [msgpack.unpackb(each)["info"]["t"] for each in sides] == [1, 2]


def test_a_version_mismatch_names_both_versions(server):
    with RawSession(server.address) as session, pytest.raises(grpc.RpcError) as refused:
        session.open(protocol_version=9)
    assert refused.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert "version 9 and this server speaks version 1" in refused.value.details()


def test_reflection_describes_the_service(server):
    requests = [
        reflection_pb2.ServerReflectionRequest(list_services=""),
        reflection_pb2.ServerReflectionRequest(file_containing_symbol="envserver.v1.EnvServer"),
    ]
    with grpc.insecure_channel(server.address) as channel:
        listed, found = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(
            iter(requests)
        )
    assert "envserver.v1.EnvServer" in [each.name for each in listed.list_services_response.service]
    assert found.file_descriptor_response.file_descriptor_proto[0] == pb.DESCRIPTOR.serialized_pb


def test_the_group_itself_refuses_steps_out_of_order(server):
    with RawSession(server.address) as session:
        vector = pb.Vector(num_envs=1, autoreset=pb.Vector.DISABLED, first_env=40)
        step = pb.Frame(
            data=bytes(session.open(env="Gadget", vector=vector).workers[0].layout.action_size)
        )
        assert "environment 40 has not been reset" in session.command(step=step).failure.message
        session.command(reset=pb.Reset())
        results = [session.command(step=step) for _ in range(6)]
        assert [each.WhichOneof("kind") for each in results] == ["frame"] * 5 + ["failure"]
        assert "autoreset is off" in results[-1].failure.message


@pytest.mark.parametrize(
    ("sent", "complaint"),
    [
        (pb.Request(open=pb.Open(protocol_version=1)), "open already"),
        (pb.Request(restart_worker=5), "no worker 5"),
        (
            pb.Request(commands=pb.Commands(commands=[pb.Command(reset=pb.Reset())] * 2)),
            "has not answered",
        ),
        (b"\xff\xff", "no such request"),
    ],
)
def test_a_broken_rule_ends_the_stream_and_says_which(server, sent, complaint):
    with RawSession(server.address) as session:
        session.open()
        with pytest.raises(grpc.RpcError) as ended:
            session.ask(sent)
    assert ended.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert complaint in ended.value.details()


def junk(chance):
    def value(depth=0):
        simple = [
            None,
            True,
            -1,
            0,
            1,
            2**63,
            0.5,
            "rows",
            b"\0",
            msgpack.ExtType(chance.randrange(20), b""),
        ]
        if depth > 2 or chance.random() < 0.4:
            return chance.choice(simple)
        if chance.random() < 0.6:
            return [value(depth + 1) for _ in range(chance.randrange(4))]
        return {chance.choice(["rows", "leaves", "action", 0, 1]): value(depth + 1)}

    return chance.choice(
        [b"", chance.randbytes(chance.randrange(12)), *[msgpack.packb(value())] * 3]
    )


def odd_command(chance, frame_size):
    rows = [chance.choice([0, 1, 2, 2**31]) for _ in range(chance.choice([0, 0, 1, 3]))]
    size = chance.choice([frame_size] * 4 + [0, frame_size + 1])
    name = chance.choice(["gravity", "_x", "", "render", "a.b", "spec"])
    return chance.choice(
        [
            {
                "step": pb.Frame(
                    data=chance.choice([bytes(size), chance.randbytes(size)]), side=junk(chance)
                )
            },
            {"reset": pb.Reset(rows=rows, seeds=junk(chance), options=junk(chance))},
            {
                "attribute": pb.Attribute(
                    rows=rows, name=name, verb=chance.choice([0, 1, 3, 9]), arguments=junk(chance)
                )
            },
            {"recover": pb.Recover(observations=junk(chance), seeds=junk(chance))},
            {"render": pb.Render(rows=rows)},
            {},
        ]
    )


def test_the_server_still_serves_after_thousands_of_malformed_messages():
    chance = random.Random(0)
    with Server("--env", "CartPole-v1") as server:
        outcomes = set()
        for vector in (
            None,
            *(pb.Vector(num_envs=2, workers=1, autoreset=mode) for mode in range(3)),
        ):
            with RawSession(server.address) as session:
                size = session.open(vector=vector).workers[0].layout.action_size
                for _ in range(1000):
                    result = session.command(**odd_command(chance, size))
                    outcomes.add(result.failure.kind if result.HasField("failure") else "done")
        assert outcomes >= {"done", pb.Failure.REFUSED, pb.Failure.RAISED}
        assert not outcomes & {pb.Failure.CRASHED, pb.Failure.TIMED_OUT}

        codes = set()
        for _ in range(300):
            opening = pb.Open(
                protocol_version=1, vector=pb.Vector(num_envs=chance.choice([0, 2**31]))
            )
            first = chance.choice(
                [junk(chance), pb.Request(stop_worker=0), pb.Request(open=opening)]
            )
            with RawSession(server.address) as session, pytest.raises(grpc.RpcError) as ended:
                session.ask(first)
            codes.add(ended.value.code())
        # An exception that escaped in the server would have ended its stream as UNKNOWN.
        assert codes == {grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED}

        eventually(lambda: not server.workers())
        with agentclient.make(server.address) as env:
            assert_same_episodes(env, gymnasium.make("CartPole-v1"), 20)
        assert "Exception in thread" not in server.log


@pytest.mark.parametrize(
    ("env", "vector"),
    [
        ("CartPole-v1", None),
        ("CartPole-v1", pb.Vector(num_envs=2)),
        ("Native", pb.Vector(num_envs=2)),
    ],
    ids=["single", "vector", "native"],
)
def test_every_kind_of_session_refuses_a_step_after_close(server, env, vector):
    with RawSession(server.address) as session:
        size = session.open(env=env, vector=vector).workers[0].layout.action_size
        session.command(reset=pb.Reset())
        session.command(close=pb.Close())
        failure = session.command(step=pb.Frame(data=bytes(size))).failure
    assert (failure.kind, failure.message) == (
        pb.Failure.REFUSED,
        "the environments have been closed",
    )
