"""Large result frames, which cross gRPC in pieces."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from envserver.wire import envserver_pb2 as pb
from envserver.wire.sockets.packets import PIECE_BYTES
from tests.exact import assert_same_batches, assert_same_episodes
from tests.servers import RawSession


def images(size):
    return spaces.Box(0, 255, (size,), np.uint8)


def test_large_observations_arrive_whole_beside_their_infos(script, make, make_vec):
    local = script(observation_space=images(2 * PIECE_BYTES + 5), infos=[{}, {"note": "text"}])
    assert_same_episodes(make("Scripted"), local(), 5)
    assert_same_batches(make_vec("Scripted", 2), SyncVectorEnv([local] * 2), 5)


@pytest.mark.parametrize(("asked", "sizes"), [(0, []), (1, [65536] * 3), (150_000, [150_000])])
def test_a_client_gets_the_pieces_that_it_asks_for(server, script, asked, sizes):
    expected = np.random.default_rng(0).integers(256, size=200_000, dtype=np.uint8)
    script(observation_space=images(len(expected)), observations=[expected])
    with RawSession(server.address) as session:
        layout = session.open(env="Scripted", vector={"num_envs": 1}, piece_bytes=asked).layout
        session.command(reset=pb.Reset())
        reply, pieces = session.ask(pb.Request(lock_step=bytes(layout.action_size))), []
        while reply.HasField("piece"):
            pieces.append(reply.piece)
            reply = next(session.replies)
    frame = b"".join([*pieces, reply.lock_step])
    assert [len(each) for each in pieces] == sizes
    assert len(frame) == layout.result_size
    assert frame[layout.observations[0].offset :].startswith(expected.tobytes())
