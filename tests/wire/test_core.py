"""The compiled core against its definition in Python, and under the sanitisers."""

import itertools
import os
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from agentclient.stepping.info_batching import Part, batch_infos
from agentclient.stepping.results import unpack_for_core
from agentclient.transport.commands import SideReader
from envserver.core import compiled
from envserver.policy.actor import Actor
from envserver.policy.mlp import NumpyMlp
from envserver.policy.network import Network
from envserver.policy.spaces import describe_inputs, describe_output
from envserver.wire.encoding import values
from envserver.wire.encoding.info_table import tabulate
from envserver.wire.encoding.objects import CLIENT_PLAIN
from tests.exact import assert_same
from tests.servers import ROOT

DTYPES = st.sampled_from([np.bool_, np.int8, np.int64, np.uint64, np.float32, np.float64])
NUMBERS = [st.booleans(), st.integers(-(2**64), 2**64), st.integers(0, 3), st.floats()]
KINDS = st.one_of(
    st.sampled_from([*NUMBERS, st.one_of(NUMBERS), st.text(max_size=1)]),
    DTYPES.map(lambda dtype: arrays.from_dtype(np.dtype(dtype)).map(dtype)),
    st.builds(arrays.arrays, DTYPES, st.sampled_from([(), (0,), (2,), (2, 1)])),
)
NESTINGS = [
    lambda info: info,
    lambda info: {"a": info},
    lambda info: {"c": {"d": info}, "e": "text"} | info,
]


@st.composite
def workers_infos(draw):
    """For each worker, its environments' infos. Most keys keep one kind of value."""
    kinds = draw(st.dictionaries(st.sampled_from(["a", "b", "_a", "final_obs", 1]), KINDS))
    flat = st.fixed_dictionaries(kinds) | st.fixed_dictionaries({}, optional=kinds)
    nestings = draw(st.lists(st.sampled_from(NESTINGS), min_size=1, max_size=2))
    infos = draw(st.lists(st.lists(flat, min_size=1, max_size=3), min_size=1, max_size=3))
    return [[draw(st.sampled_from(nestings))(each) for each in own] for own in infos]


def side_of(infos):
    table = tabulate(infos)
    return values.pack({"table": [*table]} if table else {"infos": infos}) if any(infos) else b""


def batched_in_the_core(sides, counts):
    arrived = [(0, range(count), side) for count, side in zip(counts, sides, strict=True)]
    found = compiled.ResultReader([np.zeros(3)], unpack_for_core).read(arrived)
    return found and found[-1]


def batched_in_python(sides, counts):
    read = SideReader(CLIENT_PLAIN).read
    parts = [
        Part(range(n), read(side, n) if side else {}) for side, n in zip(sides, counts, strict=True)
    ]
    return batch_infos(parts, sum(counts))


@settings(max_examples=300)
@given(workers_infos())
def test_the_core_batches_infos_as_python_does_or_declines(infos):
    sides, counts = [*map(side_of, infos)], [*map(len, infos)]
    if (batched := batched_in_the_core(sides, counts)) is not None:
        assert_same(batched, batched_in_python(sides, counts))


def test_the_core_follows_infos_whose_form_changes():
    forms = [
        lambda n: {"a": n, "b": np.float32(n), "c": n % 2 == 0},
        lambda n: {"a": n / 2, "b": np.float32(n), "c": n % 2 == 0},
        lambda n: {"b": n, "a": np.float32(n), "c": n % 2 == 0},
        lambda n: {"a": n},
        lambda n: {},
    ]
    numbers, results = itertools.count(), []
    for first, second in itertools.product(forms, repeat=2):
        for pair in [(forms[0], forms[0]), (first, second), (first, second)]:
            infos = [pair[row // 2](next(numbers)) for row in range(3)]
            sides = [side_of(infos[:2]), side_of(infos[2:])]
            results.append((batched_in_the_core(sides, [2, 1]), batched_in_python(sides, [2, 1])))
    batched = [pair for pair in results if pair[0] is not None]
    assert len(batched) > 60
    assert_same(*zip(*batched, strict=True))


def test_the_core_takes_the_infos_of_toy_text_mujoco_and_robots():
    taxi = [{"prob": 1.0, "action_mask": np.ones(6, np.int8)}] * 2
    hopper = [{"x": np.float64(1)}, {"x": np.float64(2), "reward": 1.0}]
    robot = [{"costs": {"fall": 0.5, "joints": {}}}, {"costs": {"part": "arm"}, "stage": "up"}]
    for sides in ([side_of(infos)] for infos in (taxi, hopper, robot)):
        assert_same(batched_in_the_core(sides, [2]), batched_in_python(sides, [2]))


@given(workers_infos(), st.randoms())
def test_a_damaged_side_message_is_declined_or_read_as_python_reads_it(infos, chance):
    side = bytearray(side_of(infos[0]) or b"\x80")
    side[chance.randrange(len(side))] = chance.randrange(256)
    side, count = bytes(side[: chance.choice([None, chance.randrange(len(side))])]), len(infos[0])
    if side and (batched := batched_in_the_core([side], [count])) is not None:
        assert_same(batched, batched_in_python([side], [count]))


def test_the_core_declines_a_table_that_repeats_a_key():
    side, counts = side_of([{"a": 0.5, "b": 0}]), [1]
    assert batched_in_the_core([side], counts) is not None
    assert batched_in_the_core([side.replace(values.pack("b"), values.pack("a"))], counts) is None


@given(
    arrays.arrays(DTYPES, st.sampled_from([(5,), (5, 2), (5, 0), (5, 2, 3)])),
    st.permutations(range(5)),
)
def test_the_core_moves_any_rows_bit_for_bit(batch, order):
    slot, rows = np.zeros_like(batch), order[:3]
    actions = compiled.ActionRows(slot, bytearray(5))
    assert actions.put(rows, batch[:3])
    assert_same(actions.get(rows), [*batch[:3]])
    found = compiled.ResultReader([slot], unpack_for_core).read([(0, rows, b"")])
    assert_same(found, (batch[:3], {}))


@pytest.mark.parametrize(
    "actions", [[1], [1, 2.0], [1, True], [1, 2**63], np.ones(2), np.ones((2, 1), int), (1, 2)]
)
def test_the_core_declines_rows_that_it_would_change(actions):
    assert not compiled.ActionRows(np.zeros(2, int), bytearray(2)).put(range(2), actions)


@pytest.mark.parametrize("tanh", [True, False])
@pytest.mark.parametrize("sizes", [(3, 1), (4, 64, 64, 2), (7, 13, 5, 9)])
@pytest.mark.parametrize("count", [1, 8, 25, 300])
def test_the_cores_mlp_gives_numpys_numbers(sizes, count, tanh):
    def normal(*shape):
        return generator.standard_normal(shape, np.float32)

    generator = np.random.default_rng(0)
    layers = [(normal(b, a) / a**0.5, normal(b)) for a, b in itertools.pairwise(sizes)]
    features = normal(count, sizes[0])
    dropout = torch.from_numpy(normal(count, sum(sizes[1:-1])))
    found = [
        (mlp.forward(features, dropout), mlp.forward(features, None))
        for mlp in (compiled.Mlp(layers, tanh), NumpyMlp(layers, tanh))
    ]
    for ours, numpys in zip(*found, strict=True):
        np.testing.assert_allclose(ours, numpys, atol=2e-5, strict=True)


@pytest.mark.parametrize("normalizes", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("space", [spaces.Discrete(3), spaces.Box(-0.5, np.inf, (3, 1))])
def test_the_cores_actor_gives_numpys_very_bytes(space, dtype, normalizes):
    def normal(*shape):
        return generator.standard_normal(shape, np.float32)

    generator, output = np.random.default_rng(0), describe_output(space)
    observations = generator.normal(0, 9, (11, 2, 2)).astype(dtype)
    observations[3, 0, 0] = np.nan
    normalization = (normal(4), normal(4)) if normalizes else None
    layers = [(normal(5, 4), normal(5)), (normal(3, 5), normal(3))]
    network = Network(layers, True, normalization, None if output.counts else normal(3), False)
    actor = Actor(network, describe_inputs(spaces.Box(-1, 1, (2, 2), dtype)), output)
    act = actor.in_core(observations, actions := np.zeros((11, *space.shape), space.dtype))
    for noise in (None, normal(11, 3)):
        expected, raw = actor.act([observations], noise, None)
        np.testing.assert_array_equal(np.frombuffer(act(noise), raw.dtype), raw.ravel())
        np.testing.assert_array_equal(actions, expected, strict=True)


def test_the_cores_mlp_refuses_what_does_not_fit():
    layer = np.ones((2, 3), np.float32), np.ones(2, np.float32)
    with pytest.raises(TypeError, match="layers that fit together"):
        compiled.Mlp([layer, layer], True)
    mlp = compiled.Mlp([layer], True)
    with pytest.raises(TypeError, match="a column for each unit"):
        mlp.forward(np.ones((5, 4)), None)
    actor, critic = ([layer], True), ([(layer[0][:1], layer[1][:1])], True)
    columns = [np.ones((5, width), np.float32) for width in (3, 1, 1, 1, 1)]
    with pytest.raises(TypeError, match="of the right size"):
        compiled.PpoGradient(actor, critic, None, columns[::-1], (0.2, 1, 0), False)
    with pytest.raises(TypeError, match="rows of the samples"):
        compiled.PpoGradient(actor, critic, None, columns, (0.2, 1, 0), False).gradient([5])


def rerun(tests, root=ROOT, **variables):
    """Those of the tests, in another process with these environment variables."""
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *tests],
        cwd=root,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]


CONFORMANCE = [f"tests/conformance/test_{name}.py" for name in ("single", "vector", "first_ready")]


@pytest.mark.extended
def test_the_conformance_suite_passes_in_pure_python():
    rerun([*CONFORMANCE, "-k", "shm"], ENVSERVER_PURE="1")


@pytest.mark.extended
def test_the_conformance_suite_passes_on_the_portable_side():
    """As on macOS, where a client gets no shared memory from a server."""
    rerun([*CONFORMANCE, "-k", "tcp"], ENVSERVER_PORTABLE="1")


@pytest.mark.extended
def test_the_sanitisers_find_nothing_in_the_core(tmp_path):
    for name in ("envserver", "agentclient", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    core = tmp_path / f"envserver/core/_compiled{sysconfig.get_config_var('EXT_SUFFIX')}"
    flags = ["-std=c++17", "-shared", "-fPIC", "-fsanitize=address,undefined"]
    flags += [
        "-fno-sanitize-recover=all",
        f"-I{sysconfig.get_path('include')}",
        f"-I{np.get_include()}",
    ]
    subprocess.run(["g++", *flags, core.with_name("module.cc"), "-o", core], check=True)
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    rerun(
        [*CONFORMANCE, "tests/wire/test_core.py", "-k", "shm or infos or damaged or rows or mlp"],
        tmp_path,
        PYTHONPATH=str(tmp_path),
        LD_PRELOAD=" ".join(runtimes),
        ASAN_OPTIONS="detect_leaks=0",  # Python itself frees little at its end.
    )
