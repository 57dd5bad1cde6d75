"""Packets, and the socket that carries them."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.rows import Rows
from envserver.wire.sockets.packets import Packets, in_pieces
from envserver.wire.sockets.step_socket import StepSocket

LIMIT = 200_000


def end(row_size, seed=None):
    """Packets of two workers, with one row and with two, and their frame. Its tags come first."""
    size = 3 + 3 * row_size
    frame = memoryview(bytearray(size if seed is None else random.Random(seed).randbytes(size)))
    rows = Rows(frame, [pb.Slot(dtype="uint8", shape=[row_size], offset=3)], 3)
    packets = Packets([1, 2], LIMIT)
    packets.use_frames(rows, rows)
    return packets, frame


@given(
    st.sampled_from([0, 1, 300, 65536, 700_000]),
    st.sampled_from([[], [0], [1], [0, 1]]),
    st.sampled_from([0, 7, 70_000]),
    st.randoms(),
)
def test_rows_arrive_in_their_places_however_the_bytes_are_cut(row_size, workers, size, chance):
    (sender, sent), (receiver, frame) = end(row_size, seed=0), end(row_size)
    cuts = random.Random(chance.random())
    data = memoryview(b"".join(in_pieces(sender.write(workers, [bytes(size)]) * 2)))
    while data:
        count = cuts.choice([1, 3, 8, 5000, 10**6])
        receiver.feed(data[:count])
        data = data[count:]
    assert (list(receiver.bodies), receiver.count) == ([[bytes(size)]] * 2, 2)
    for row, worker in enumerate([0, 1, 1]):
        for part in (slice(row, row + 1), slice(3 + row * row_size, 3 + (row + 1) * row_size)):
            assert frame[part] == (sent[part] if worker in workers else bytes(len(sent[part])))


def test_a_length_is_checked_before_anything_is_allocated():
    with pytest.raises(WireError, match="past the limit"):
        end(1)[0].feed(memoryview(b"\xff" * 8))


def test_rows_of_a_worker_that_does_not_exist_are_refused():
    with pytest.raises(WireError, match="malformed"):
        end(1)[0].feed(memoryview((4).to_bytes(8, "little") + b"\x92\x91\x02\xc0"))


@pytest.fixture
def sockets():
    near, far = socket.socketpair()
    with near, far:
        yield near, far


def test_packets_that_the_socket_has_no_room_for_arrive_whole(sockets):
    packets, _ = end(20_000, seed=0)
    sender = StepSocket(sockets[0], packets, 2)
    sent = [packets.write([0, 1], number) for number in range(40)]
    expected = b"".join(part for packet in sent for part in packet)
    with ThreadPoolExecutor() as pool, sockets[1].makefile("rb") as stream:
        arrived = pool.submit(lambda: time.sleep(0.05) or stream.read(len(expected)))
        for packet in sent:
            sender.send(packet)
        assert arrived.result() == expected


@pytest.mark.parametrize("sends", [False, True])
def test_a_closed_connection_breaks_the_socket_and_raises_nothing(sockets, sends):
    near = StepSocket(sockets[0], packets := end(4)[0], 2)
    sockets[1].close()
    near.send(packets.write([0], None)) if sends else near.drain()
    assert near.broken


@pytest.mark.parametrize("row_size", [4, 25_000])
def test_a_packet_arrives_and_is_kept_to_be_sent_again(sockets, row_size):
    (ours, sent), (theirs, frame) = end(row_size, seed=0), end(row_size)
    sender, receiver = StepSocket(sockets[0], ours, 2), StepSocket(sockets[1], theirs, 2)
    sender.send(packet := ours.write([0, 1], "body"))
    receiver.drain()
    assert (frame, list(theirs.bodies), theirs.count) == (sent, ["body"], 1)
    assert (sender.lost(0), sender.lost(1)) == ([packet], [])
    with pytest.raises(WireError, match="cannot have arrived"):
        sender.lost(2)
