"""The Python client against a server that breaks the protocol."""

import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import grpc
import msgpack
import numpy as np
import pytest
from gymnasium import spaces

import agentclient
from envserver.wire import PRIVATE_VERSION, SERVICE
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values
from envserver.wire.encoding.spaces import encode_space
from envserver.wire.frames.layout import plan_layout
from envserver.wire.frames.tree import Tree
from tests.exact import assert_same

SPACES = spaces.Box(0, 1, (2,)), spaces.Discrete(2)


def honest_opening(count):
    layout = plan_layout(*map(Tree, SPACES), count)
    observations, actions = map(encode_space, SPACES)
    environment = pb.Environment(
        name="rogue", observation_space=observations, action_space=actions, metadata=values.pack({})
    )
    workers = [pb.Worker(num_envs=count, layout=layout)]
    return pb.Opened(
        environment=environment, workers=workers, layout=layout, max_message_bytes=2**20
    )


@contextlib.contextmanager
def serving(opened, answer, version=PRIVATE_VERSION):
    """It replies to every packet with the bytes `answer`."""

    def session(requests, context):
        next(requests)
        yield pb.Reply(opened=opened).SerializeToString()
        for _ in requests:
            yield answer

    methods = {
        "Describe": grpc.unary_unary_rpc_method_handler(
            lambda *_: pb.Server(private_version=version, release="0.1.0").SerializeToString()
        ),
        "Session": grpc.stream_stream_rpc_method_handler(session),
    }
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler(SERVICE, methods)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0)


def packet(workers, answers, rows=b""):
    head = msgpack.packb([workers, answers])
    return pb.Reply(packets=len(head).to_bytes(8, "little") + head + rows).SerializeToString()


def frame(opened, side=None, extra=b""):
    packed = side if isinstance(side, bytes) else values.pack(side) if side else b""
    return packet([0], [packed], bytes(opened.layout.result_size) + extra)


def use(address, count):
    options = {"transport": "grpc", "timeout": 0.2}
    env = (
        agentclient.make_vec(address, count, **options)
        if count > 1
        else agentclient.make(address, **options)
    )
    try:
        return env.reset()[0], env.get_attr("level")
    finally:
        with contextlib.suppress(agentclient.RemoteError):
            env.close()


def test_the_rogue_server_can_also_be_honest():
    opened = honest_opening(2)
    with serving(opened, frame(opened)) as address, agentclient.make_vec(address, 2) as envs:
        assert_same(envs.reset()[0], np.zeros((2, 2), np.float32))


def test_a_server_of_another_release_is_refused_with_both_named():
    refusal = r"another release.*it has envserver 0\.1\.0.*this has \d.*Install the same release"
    with (
        serving(honest_opening(1), b"", version=0) as address,
        pytest.raises(agentclient.RefusedError, match=refusal),
    ):
        agentclient.make(address)


OPENINGS = {
    "no workers": lambda o: o.ClearField("workers"),
    "too many environments": lambda o: setattr(o.workers[0], "num_envs", 9),
    "no space": lambda o: o.environment.ClearField("action_space"),
    "a huge space": lambda o: o.environment.observation_space.box.shape.append(2**60),
    "a huge frame": lambda o: setattr(o.layout, "result_size", 2**60),
    "a slot outside its frame": lambda o: setattr(o.layout.rewards, "offset", 2**40),
    "a slot of another type": lambda o: setattr(o.layout.rewards, "dtype", "object"),
    "metadata that is garbage": lambda o: setattr(o.environment, "metadata", b"\xc1"),
    "metadata that is no map": lambda o: setattr(o.environment, "metadata", b"\x01"),
}


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("fault", OPENINGS)
def test_a_bad_opening_is_a_remote_error(fault, count):
    answer = frame(opened := honest_opening(count))
    OPENINGS[fault](opened)
    with serving(opened, answer) as address, pytest.raises(agentclient.RemoteError, match="broke"):
        use(address, count)


ANSWERS = {
    "garbage": lambda o: b"\xff\xff",
    "a long frame": lambda o: frame(o, extra=b"\xff" * 8),
    "a side message that is garbage": lambda o: frame(o, b"\xc1"),
    "a side message that is no map": lambda o: frame(o, [1]),
    "a short table": lambda o: frame(o, {"table": [["a"], b"\3", b""]}),
    "too few infos": lambda o: frame(o, {"infos": [{"a": 1}] * 7}),
    "infos that are no maps": lambda o: frame(o, {"infos": [1, 2]}),
    "bad finals": lambda o: frame(o, {"finals": {0: 1}}),
    "bad warnings": lambda o: frame(o, {"replaced": 1}),
    "a frame in place of values": frame,
    "values in place of a frame": lambda o: packet([], [values.pack([1])]),
    "an answer of a worker that does not exist": lambda o: packet([], [b"", b""]),
}


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("fault", ANSWERS)
def test_a_bad_answer_is_a_remote_error(fault, count):
    opened = honest_opening(count)
    with (
        serving(opened, ANSWERS[fault](opened)) as address,
        pytest.raises(agentclient.RemoteError, match="broke the protocol"),
    ):
        use(address, count)


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def pickled(path):
    """As a private server's worker would send an object."""
    return msgpack.ExtType(127, pickle.dumps(Bomb(path)))


def test_a_client_never_loads_a_servers_pickle(tmp_path):
    opened = honest_opening(1)
    side = msgpack.packb({"info": {"bomb": pickled(tmp_path / "loaded")}})
    refusal = pytest.raises(agentclient.RemoteError, match="unknown extension type")
    with serving(opened, frame(opened, side)) as address, refusal:
        use(address, 1)
    assert not (tmp_path / "loaded").exists()
