"""Hypothesis strategies for spaces and for plain data."""

import collections
import copy

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.fakes import Colour, Point

shapes = hnp.array_shapes(min_dims=0, max_dims=3, max_side=3)
integer_dtypes = st.sampled_from([np.int8, np.int16, np.int32, np.int64])


@st.composite
def boxes(draw):
    dtype = np.dtype(draw(st.sampled_from([*"?bhilBHILefd"])))
    shape = draw(shapes)
    if dtype.kind == "b":
        return spaces.Box(0, 1, shape, dtype)
    low = draw(st.sampled_from([0, 3] if dtype.kind == "u" else [-np.inf, -5, 0]))
    high = draw(st.sampled_from([7, 100] if dtype.kind == "u" else [np.inf, 7]))
    if np.isfinite(high) and shape and draw(st.booleans()):
        high = (high + np.arange(np.prod(shape)).reshape(shape)).astype(dtype)
    return spaces.Box(low, high, shape, dtype)


@st.composite
def multi_discretes(draw):
    shape = draw(hnp.array_shapes(max_dims=2, max_side=3))
    counts, starts = (draw(hnp.arrays(int, shape, elements=st.integers(low, 9))) for low in (1, -9))
    return spaces.MultiDiscrete(counts, dtype=draw(integer_dtypes), start=starts)


discretes = st.builds(
    spaces.Discrete, st.integers(1, 9), start=st.integers(-9, 9), dtype=integer_dtypes
)
fixed_spaces = st.one_of(
    boxes(),
    discretes,
    multi_discretes(),
    st.builds(
        spaces.MultiBinary, st.integers(1, 4) | st.lists(st.integers(1, 3), min_size=1, max_size=2)
    ),
)
leaf_spaces = st.one_of(
    fixed_spaces,
    st.builds(spaces.Text, st.integers(1, 5), charset=st.sampled_from(["zyx", "añ\0\N{SNOWMAN}"])),
    st.builds(
        spaces.Graph, st.just(spaces.Box(0, 1, (2,))), st.sampled_from([None, spaces.Discrete(3)])
    ),
    st.builds(spaces.Sequence, st.just(spaces.Box(0, 1, (2,))), stack=st.just(True)),
).map(copy.deepcopy)  # Two leaves that shared a part would share its generator.


def _branches(children):
    some = st.lists(children, min_size=1, max_size=3)
    keys = st.sampled_from(["z", "a", "é", "", 7])
    entries = st.lists(st.tuples(keys, children), min_size=1, max_size=3, unique_by=lambda e: e[0])
    return st.one_of(
        st.builds(spaces.Tuple, some),
        st.builds(spaces.Dict, entries),
        st.builds(spaces.OneOf, some),
        st.builds(spaces.Sequence, children),
    )


any_spaces = st.recursive(leaf_spaces, _branches, max_leaves=6).map(copy.deepcopy)

_dtypes = st.one_of(hnp.scalar_dtypes(), hnp.unicode_string_dtypes(), hnp.byte_string_dtypes())
_hashable = st.one_of(
    st.none(), st.booleans(), st.integers(), st.text(), st.binary(), st.sampled_from(Colour)
)
_atoms = st.one_of(
    _hashable,
    st.integers(-(2**200), 2**200),
    st.floats(),
    st.complex_numbers(allow_nan=False),
    st.text(st.characters(categories=["Cs"]), max_size=2),
    hnp.arrays(_dtypes, hnp.array_shapes(min_dims=0, min_side=0, max_side=3)),
    hnp.scalar_dtypes().flatmap(hnp.from_dtype),
    st.frozensets(_hashable, max_size=3),
    st.sets(_hashable, max_size=3),
)


def _containers(children):
    keys = _hashable | st.tuples(_hashable)
    return st.one_of(
        st.lists(children, max_size=3),
        st.lists(children, max_size=3).map(tuple),
        st.lists(children, max_size=3).map(collections.deque),
        st.dictionaries(keys, children, max_size=3),
        st.dictionaries(keys, children, max_size=3).map(collections.OrderedDict),
        st.builds(Point, children, children),
    )


plain_data = st.recursive(_atoms, _containers, max_leaves=8)
