import collections
import enum
import sys
import tracemalloc

import msgpack
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from envserver.wire import WireError
from envserver.wire.encoding import values
from tests.exact import assert_same
from tests.strategies import plain_data


def through(value):
    return values.unpack(values.pack(value))


def marked(code, *parts):
    return msgpack.packb([msgpack.ExtType(code, b""), *parts])


@settings(max_examples=300)
@given(plain_data)
def test_plain_data_keeps_its_types(value):
    assert_same(through(value), value)
    assert_same(values.unpack_request(values.pack(value)), value)


@pytest.mark.parametrize(
    "value",
    [
        np.arange(12).reshape(3, 4)[::-1, ::2],
        np.array([(1, 2.5)], [("a", "i2"), ("b", ">f4")]),
        np.array([None, (1, 2), np.zeros(2)], object),
        np.str_(""),
        np.bytes_(b""),
        range(1, 9, 2),
        spaces.GraphInstance(np.zeros((2, 1)), None, None),
        spaces.Dict(b=spaces.Discrete(2), a=spaces.Box(0, 1)),
    ],
    ids=repr,
)
def test_awkward_values_keep_theirs_too(value):
    assert_same(through(value), value)


def test_an_array_arrives_writable():
    assert through(np.zeros(3)).flags.writeable


def test_a_generator_arrives_in_its_state():
    generator = np.random.default_rng(3)
    assert through(generator).random() == generator.random()


def test_subclasses_and_tensors_become_plain():
    sent = [collections.Counter("aa"), torch.ones(2)]
    assert_same(through(sent), [{"a": 2}, np.ones(2, np.float32)])


def test_a_class_that_the_receiver_lacks_gets_a_stand_in():
    class Mood(enum.IntEnum):
        GLAD = 4

    mood, pair = through([Mood.GLAD, collections.namedtuple("Pair", "left right")(1, 2)])
    assert (mood, mood.name, type(mood).__name__) == (4, "GLAD", "Mood")
    assert (pair, pair.right) == ((1, 2), 2)


def test_naming_a_class_imports_nothing():
    assert values.unpack(marked(13, "this", "Zen", "A", 1, True)) == 1
    assert "this" not in sys.modules


def test_what_is_not_plain_data_is_refused_by_name():
    with pytest.raises(WireError, match="function is not plain data"):
        values.pack({"f": lambda: None})


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: (x,), lambda x: {"k": x}])
def test_requests_have_one_nesting_limit_for_every_container(wrap):
    value = 0
    for _ in range(values.MAX_REQUEST_DEPTH):
        value = wrap(value)
    assert values.unpack_request(values.pack(value)) == value
    with pytest.raises(WireError, match="more than 64 levels"):
        values.unpack_request(values.pack(wrap(value)))


@pytest.mark.parametrize(
    "claim",
    [
        b"\xdd\x00\x01\x00\x00" * 500 + bytes(70_000),
        b"\xc6\x7f\xff\xff\xff",
        marked(2, "<f8", [2**30], b""),
        marked(2, "|O", [1], bytes(8)),
        marked(4, [msgpack.ExtType(11, b""), 0, 2**40, 1]),
        marked(9, [msgpack.ExtType(11, b""), 0, 2**40, 1], None),
        values.pack(spaces.Box(0, 1, (1000, 1000))),
    ],
    ids=range(7),
)
def test_nothing_is_allocated_for_a_size_merely_claimed(claim):
    tracemalloc.start()
    with pytest.raises(WireError):
        values.unpack_request(claim)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000


@settings(max_examples=300)
@given(plain_data, st.data())
def test_damaged_bytes_give_a_value_or_a_wire_error(value, data):
    packed = bytearray(values.pack(value))
    packed[data.draw(st.integers(0, len(packed) - 1))] = data.draw(st.integers(0, 255))
    try:
        values.unpack_request(bytes(packed))
    except WireError as error:
        assert "malformed" in str(error)
