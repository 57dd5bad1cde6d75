import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given

from envserver.wire import WireError
from envserver.wire.frames.codecs import codec
from envserver.wire.frames.layout import plan_layout, view_slots
from envserver.wire.frames.tree import Tree
from tests.exact import assert_same
from tests.strategies import any_spaces

OBSERVATIONS, ACTIONS = Tree(spaces.Box(0, 1, (3,))), Tree(spaces.Discrete(2))


def view(layout, observations=OBSERVATIONS, count=1):
    frames = (memoryview(bytearray(size)) for size in (layout.action_size, layout.result_size))
    return view_slots(layout, observations, ACTIONS, count, tuple(frames))


@given(any_spaces)
def test_slots_are_aligned_and_do_not_overlap(space):
    tree = Tree(space)
    slots = view(plan_layout(tree, ACTIONS, 3), tree, 3)
    results = [*filter(None, slots.observations), *slots[2:]]
    arrays = [array for slot in results for array in (slot.rows, slot.tags)]
    for index, array in enumerate(map(np.asarray, arrays)):
        assert array.flags.aligned
        assert not any(np.shares_memory(array, other) for other in arrays[:index])


@pytest.mark.parametrize(
    "change",
    [{"offset": 2**63}, {"offset": 17}, {"tag_offset": 999}, {"dtype": "int32"}, {"shape": [1]}],
    ids=str,
)
def test_a_layout_that_does_not_fit_is_a_wire_error(change):
    layout = plan_layout(OBSERVATIONS, ACTIONS, 1)
    layout.observations[0].MergeFrom(type(layout.rewards)(**change))
    with pytest.raises(WireError, match="does not fit"):
        view(layout)


def test_common_scalars_stay_in_the_frame_and_the_rest_are_declined():
    slots = view(plan_layout(OBSERVATIONS, ACTIONS, 1))
    action, reward = codec(slots.actions[0]), codec(slots.rewards)
    for holder, value in [
        (action, 1),
        (action, np.int64(-1)),
        (reward, 3),
        (reward, np.float32(0.1)),
    ]:
        assert holder.put(value)
        assert_same(holder.get(), value)
    for holder, value in [(action, 2**63), (action, True), (action, 1.0), (reward, 2**53 + 1)]:
        assert not holder.put(value)
