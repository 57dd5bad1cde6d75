import random
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from envserver.core import compiled
from envserver.wire import WireError, small_frames
from envserver.wire.step_socket import Parser, StepSocket

LIMIT = 200_000
SIZES = st.sampled_from([0, 1, 7, 300, 65528, 65536, 70_000])


def feed(parser, data, chunks):
    while data:
        count = min(len(data), len(parser.space), next(chunks))
        parser.space[:count], data = data[:count], data[count:]
        parser.advance(count)


@given(SIZES, st.lists(st.tuples(st.booleans(), SIZES), max_size=5), st.integers())
def test_messages_arrive_whole_however_the_bytes_are_cut(frame_size, forms, seed):
    chance = random.Random(seed)
    parser, frame = Parser(LIMIT), chance.randbytes(frame_size)
    parser.frame = memoryview(bytearray(frame_size))
    sent = [(has_frame, chance.randbytes(size)) for has_frame, size in forms]
    data = b"".join(
        struct.pack("<II", has_frame * (frame_size + 1), len(rest)) + frame * has_frame + rest
        for has_frame, rest in sent
    )
    feed(parser, memoryview(data), iter(lambda: chance.choice([1, 3, 8, 5000, 10**6]), None))
    assert list(parser.messages) == sent
    assert parser.frame == (frame if any(each[0] for each in sent) else bytes(frame_size))


@pytest.mark.parametrize(
    ("header", "why"), [((0, 2**32 - 1), "past the limit"), ((2**32 - 1, 0), "does not fit")]
)
def test_a_length_is_checked_before_anything_is_allocated(header, why):
    with pytest.raises(WireError, match=why):
        feed(Parser(LIMIT), struct.pack("<II", *header), iter([8]))


@example(5, 0, b"abcd")
@example(5, 1, b"abcde")
@given(st.sampled_from([0, 4, 5, 2**32 - 1]), st.integers(0, 1), st.binary(max_size=6))
def test_the_core_reads_in_one_go_just_what_python_does(mark, size, rest):
    def received(kind):
        buffer, frame = memoryview(bytearray(64)), memoryview(bytearray(4))
        near, far = socket.socketpair()
        with near, far:
            far.sendall(struct.pack("<II", mark, size) + rest)
            frames = kind(near.fileno(), near.send, lambda: near.recv_into(buffer), buffer)
            return frames.receive(frame, None), bytes(frame), frames.receive(frame, 0)

    assert received(compiled.SmallFrames) == received(small_frames.SmallFrames)


@pytest.fixture(params=["compiled", "pure"])
def sockets(request, monkeypatch):
    """A step socket, and the bare socket at its other end."""
    monkeypatch.setattr(small_frames, "compiled", compiled if request.param == "compiled" else None)
    near, far = socket.socketpair()
    with near, far:
        yield StepSocket(near, 1, LIMIT), far


def test_frames_that_the_socket_has_no_room_for_arrive_whole(sockets):
    sender, far = sockets
    frames = [random.Random(seed).randbytes(60_000) for seed in range(40)]
    expected = b"".join(struct.pack("<II", 60_001, 0) + frame for frame in frames)
    with ThreadPoolExecutor() as pool, far.makefile("rb") as stream:
        arrived = pool.submit(lambda: time.sleep(0.05) or stream.read(len(expected)))
        for frame in frames:
            sender.send_lock_step(memoryview(bytearray(frame)), b"")
        assert arrived.result() == expected


@pytest.mark.parametrize("sends", [False, True])
def test_a_closed_connection_breaks_the_socket_and_raises_nothing(sockets, sends):
    near, far = sockets
    near.frame = memoryview(bytearray(4))
    far.close()
    assert not (near.send_lock_step(near.frame, b"") if sends else near.wait(None))
    assert near.broken


@pytest.mark.parametrize("cuts", [(), (3,), (8,), (11,), (12,), (15,), (12, 15), (3, 15)])
def test_frames_alone_are_counted_once_each_however_they_arrive(sockets, cuts):
    data = b"".join(struct.pack("<II", 5, 0) + frame for frame in (b"abcd", b"efgh"))
    receiver, far = sockets
    receiver.frame, alone = memoryview(bytearray(4)), 0
    for start, end in zip((0, *cuts), (*cuts, len(data)), strict=True):
        far.sendall(data[start:end])
        alone += receiver.wait(1000) == b""
    alone += receiver.wait(0) == b""  # The read that ends a cut message takes nothing more.
    assert alone + len(receiver.messages) == receiver.count == 2
    assert receiver.frame == b"efgh"


@pytest.mark.parametrize("size", [4, 70_000])
def test_a_lock_step_arrives_with_its_rest_and_is_kept_to_be_sent_again(sockets, size):
    sender, far = sockets
    receiver, frame = StepSocket(far, 1, LIMIT), memoryview(bytearray(b"f" * size))
    receiver.frame = memoryview(bytearray(size))
    sender.send_lock_step(frame, b"rest")
    rest = receiver.wait(1000) or receiver.messages.popleft()[1]
    assert (receiver.frame, rest, receiver.count) == (frame, b"rest", 1)
    assert (sender.lost(0), sender.lost(1)) == ([(frame, (b"rest",))], [])
