import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings

from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.spaces import MAX_DEPTH, decode_space, encode_space
from tests.exact import assert_same
from tests.strategies import any_spaces


def through(space):
    return decode_space(pb.Space.FromString(encode_space(space).SerializeToString()))


@settings(max_examples=200)
@given(any_spaces)
def test_a_space_arrives_the_same_and_samples_the_same(space):
    arrived = through(space)
    assert_same(arrived, space)
    arrived.seed(1), space.seed(1)
    if "stack=True" not in repr(space):  # Gymnasium does not seed what those sample from.
        assert_same(arrived.sample(), space.sample())


@pytest.mark.parametrize(
    "space", [spaces.Box(0, 1, (0, 3)), spaces.Dict(), spaces.Tuple([])], ids=repr
)
def test_empty_spaces_arrive(space):
    assert_same(through(space), space)


def test_an_images_bounds_take_a_few_bytes():
    assert encode_space(spaces.Box(0, 255, (1080, 1920, 3), np.uint8)).ByteSize() < 50


def test_nesting_has_a_stated_limit():
    space = spaces.Discrete(2)
    for _ in range(MAX_DEPTH):
        space = spaces.Dict(inner=space)
    assert_same(through(space), space)
    with pytest.raises(WireError, match="more than 24 levels"):
        encode_space(spaces.Dict(inner=space))


@pytest.mark.parametrize(
    "message",
    [
        pb.Space(),
        pb.Space(graph=pb.Space.Graph(node=pb.Space(multi_binary={"shape": [99] * 7}))),
        pb.Space(tuple=pb.Space.Spaces(spaces=[pb.Space(multi_binary={"shape": [2**30]})] * 3)),
        pb.Space(discrete=pb.Space.Discrete(dtype="int64", n=0)),
        pb.Space(box=pb.Space.Box(dtype="object")),
        pb.Space(box=pb.Space.Box(dtype="uint8", shape=[3], low=b"ab", high=b"z")),
        pb.Space(box=pb.Space.Box(dtype="uint8", shape=[2**40], low=b"a", high=b"z")),
    ],
)
def test_a_malformed_space_is_a_wire_error(message):
    with pytest.raises(WireError, match="malformed space"):
        decode_space(message)
