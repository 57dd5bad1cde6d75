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
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy._core.multiarray import get_handler_name

from agentclient.learn.towers import NumpyTower
from agentclient.stepping.info_batching import Part, batch_infos
from agentclient.transport.commands import SideReader
from envserver.core import compiled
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
NATIVE_INFOS = st.dictionaries(
    st.sampled_from(["a", "b", "_a", "é"]),
    arrays.arrays(DTYPES, st.sampled_from([(1,), (2,), (2, 3)])),
)


@st.composite
def workers_infos(draw):
    """For each worker, its environments' infos. Most keys keep one kind of value."""
    kinds = draw(st.dictionaries(st.sampled_from(["a", "b", "_a", "final_obs", 1]), KINDS))
    info = st.fixed_dictionaries(kinds) | st.fixed_dictionaries({}, optional=kinds)
    return draw(st.lists(st.lists(info, min_size=1, max_size=3), min_size=1, max_size=3))


def side_of(infos):
    table = tabulate(infos)
    return values.pack({"table": [*table]} if table else {"infos": infos}) if any(infos) else b""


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
    batch = compiled.InfoBatcher(counts).batch
    for _ in range(2):  # The second time, it may know their form.
        if (batched := batch(sides)) is not None:
            assert_same(batched, batched_in_python(sides, counts))


def test_the_core_follows_infos_whose_form_changes():
    forms = [
        lambda n: {"a": n, "b": np.float32(n), "c": n % 2 == 0},
        lambda n: {"a": n / 2, "b": np.float32(n), "c": n % 2 == 0},
        lambda n: {"b": n, "a": np.float32(n), "c": n % 2 == 0},
        lambda n: {"a": n},
        lambda n: {},
    ]
    batch, numbers = compiled.InfoBatcher([2, 1]).batch, itertools.count()
    results = []
    for first, second in itertools.product(forms, repeat=2):
        for pair in [(forms[0], forms[0]), (first, second), (first, second)]:
            infos = [pair[row // 2](next(numbers)) for row in range(3)]
            sides = [side_of(infos[:2]), side_of(infos[2:])]
            results.append((batch(sides), batched_in_python(sides, [2, 1])))
    batched = [pair for pair in results if pair[0] is not None]
    assert len(batched) > 60
    assert_same(*zip(*batched, strict=True))


def test_the_core_takes_the_infos_of_toy_text_and_mujoco():
    taxi = [{"prob": 1.0, "action_mask": np.ones(6, np.int8)}] * 2
    hopper = [{"x": np.float64(1)}, {"x": np.float64(2), "reward": 1.0}]
    for infos in (taxi, hopper):
        assert compiled.InfoBatcher([2]).batch([side_of(infos)]) is not None


@given(NATIVE_INFOS)
def test_the_core_takes_a_native_vectors_infos_as_they_are(infos):
    found = compiled.InfoBatcher([2]).batch([values.pack({"batched_infos": infos})])
    assert_same(found, infos)
    assert all(each.flags.writeable for each in found.values())


@pytest.mark.parametrize(
    "other", [1.5, {"r": np.ones(2)}, np.ones(()), np.ones(0), np.ones(2, "O")]
)
def test_the_core_declines_other_native_infos(other):
    side = values.pack({"batched_infos": {"a": np.ones(2), "b": other}})
    assert compiled.InfoBatcher([2]).batch([side]) is None


@given(workers_infos(), st.none() | NATIVE_INFOS, st.randoms())
def test_a_damaged_side_message_is_declined_or_read_as_python_reads_it(infos, native, chance):
    whole = values.pack({"batched_infos": native}) if native else side_of(infos[0])
    side = bytearray(whole or b"\x80")
    side[chance.randrange(len(side))] = chance.randrange(256)
    side, count = bytes(side[: chance.choice([None, chance.randrange(len(side))])]), len(infos[0])
    batch = compiled.InfoBatcher([count]).batch
    batch([whole])
    if side and (batched := batch([side])) is not None:
        assert_same(batched, batched_in_python([side], [count]))


@pytest.mark.parametrize("infos", [[{"a": 0.5, "b": 0}], [{"a": 0.5, "b": 0}, {}]])
def test_the_core_declines_a_key_that_one_info_repeats(infos):
    batch, side = compiled.InfoBatcher([len(infos)]).batch, side_of(infos)
    assert batch([side]) is not None
    assert batch([side.replace(values.pack("b"), values.pack("a"))]) is None


@given(st.integers(4000, 4300), st.integers(0, 70), st.integers(0, 9000))
def test_the_core_copies_a_batch_of_any_size_between_any_two_places(size, into, source):
    memory = np.random.default_rng(0).integers(256, size=14000, dtype=np.uint8)
    expected = memory.copy()
    expected[into : into + size] = memory[source : source + size]
    columns = compiled.Columns([memory[into : into + size]])
    assert columns.fill([memory[source : source + size]], 0, size)
    assert_same(memory, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_the_core_copies_a_transposed_batch_bit_for_bit(dtype):
    numbers = np.frombuffer(np.random.default_rng(0).bytes(80_000), dtype)  # Some are NaNs.
    for rows, columns, stride in itertools.product([1, 2, 7, 499], range(1, 11), [1, 2, -1]):
        batch = numbers[::stride][: rows * columns].reshape(columns, rows).T
        slot = np.zeros((rows, columns), dtype)
        assert compiled.Columns([slot]).fill([batch], 0, rows)
        assert slot.tobytes() == batch.tobytes()


def test_a_large_copy_takes_the_memory_of_one_that_was_freed_and_of_no_other():
    batch, usual = np.ones(compiled.LARGE_BLOCK_BYTES + 1, np.uint8), get_handler_name()
    copies = compiled.Columns([batch]).copies
    (kept,), (freed,) = copies(), copies()
    address, freed = freed.ctypes.data, None
    batch[:] = 2
    (new,) = copies()
    del copies
    assert (new.ctypes.data, new.flags.owndata, get_handler_name()) == (address, True, usual)
    new.resize(len(new) + 1, refcheck=False)
    assert [kept.min(), kept.max(), new[:-1].min(), new[-1]] == [1, 1, 2, 0]


@pytest.mark.parametrize("tanh", [True, False])
@pytest.mark.parametrize("sizes", [(3, 1), (4, 64, 64, 2), (7, 13, 5, 9)])
@pytest.mark.parametrize("count", [1, 8, 25, 300])
def test_the_cores_tower_gives_numpys_numbers(sizes, count, tanh):
    def normal(*shape):
        return generator.standard_normal(shape, np.float32)

    generator = np.random.default_rng(0)
    layers = [(normal(b, a) / a**0.5, normal(b)) for a, b in itertools.pairwise(sizes)]
    features, gradient = normal(count, sizes[0]), normal(sizes[-1], count).T / count
    dropout = torch.from_numpy(normal(count, sum(sizes[1:-1])))
    found = [
        (tower.forward(features, dropout), tower.forward(features, None), tower.backward(gradient))
        for tower in (compiled.Tower(layers, tanh), NumpyTower(layers, tanh))
    ]
    for ours, numpys in zip(*found, strict=True):
        np.testing.assert_allclose(ours, numpys, atol=2e-5, strict=True)


def test_the_cores_tower_refuses_what_does_not_fit():
    layer = np.ones((2, 3), np.float32), np.ones(2, np.float32)
    with pytest.raises(TypeError, match="layers that fit together"):
        compiled.Tower([layer, layer], True)
    tower = compiled.Tower([layer], True)
    with pytest.raises(TypeError, match="a column for each unit"):
        tower.forward(np.ones((5, 4)), None)
    tower.forward(np.ones((5, 3)), None)
    with pytest.raises(TypeError, match="a gradient for each sample"):
        tower.backward(np.ones((6, 2)))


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


CONFORMANCE = ["tests/conformance/test_single.py", "tests/conformance/test_vector.py"]


def test_the_conformance_suite_passes_in_pure_python():
    rerun([*CONFORMANCE, "tests/conformance/test_first_ready.py", "-k", "shm"], ENVSERVER_PURE="1")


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
    tests = [f"tests/wire/test_{name}.py" for name in ("core", "sides", "step_socket")]
    of_the_core = "infos or damaged or copies or large_copy or tower"
    rerun(
        [*CONFORMANCE, *tests, "-k", f"shm or {of_the_core} or sides or step_socket"],
        tmp_path,
        PYTHONPATH=str(tmp_path),
        LD_PRELOAD=" ".join(runtimes),
        ASAN_OPTIONS="detect_leaks=0",  # Python itself frees little at its end.
    )
