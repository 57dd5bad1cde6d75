"""The core's codec for a lock step's side messages, against protobuf."""

import pytest
from google.protobuf.message import DecodeError
from hypothesis import example, given
from hypothesis import strategies as st

from envserver.core import compiled
from envserver.wire import envserver_pb2 as pb
from envserver.wire.sides import SidesCodec

PYTHON = SidesCodec()
TAG = PYTHON.pack([b""])[:1]


def outcome(codec, data):
    try:
        return codec.unpack(data)
    except DecodeError:
        return DecodeError


@example([bytes(size) for size in (0, 127, 128, 2**14 - 1, 2**14, 2**21)])
@given(st.lists(st.binary(max_size=200), max_size=4))
def test_the_core_packs_as_protobuf_does_and_unpacks_that_itself(sides):
    codec = compiled.SidesCodec(lambda _: pytest.fail("it declined"))
    assert codec.pack(sides) == PYTHON.pack(sides)
    assert codec.unpack(PYTHON.pack(sides)) == tuple(sides)


@example([TAG, b"\x01a", pb.Reply(left_socket=1).SerializeToString()])
@example([TAG, b"\x81\x80\x80\x80\x00a"])
@given(st.lists(st.sampled_from([TAG, b"\0", b"\1", b"\x80", b"\x81", b"\xff"]), max_size=8))
def test_the_core_makes_of_other_bytes_what_protobuf_does(pieces):
    data = b"".join(pieces)
    assert outcome(compiled.SidesCodec(PYTHON.unpack), data) == outcome(PYTHON, data)
