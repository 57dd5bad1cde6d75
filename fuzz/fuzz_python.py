"""Coverage-guided fuzzing of the Python decoders. `make fuzz` runs it.

    python fuzz/fuzz_python.py side|layout CORPUS_DIR [libFuzzer's flags]

A decoder may raise WireError, and nothing else.
"""

import contextlib
import sys
import warnings
from pathlib import Path

import atheris
import numpy as np
from google.protobuf.message import DecodeError
from gymnasium import spaces

with atheris.instrument_imports(include=["envserver"]):
    from envserver.wire import WireError, values
    from envserver.wire import envserver_pb2 as pb
    from envserver.wire.cells import tree_cell
    from envserver.wire.layout import plan_layout, view_slots
    from envserver.wire.spaces import decode_space, encode_space
    from envserver.wire.tree import Tree

ROWS, MOST_BYTES = 2, 4096


def side(data: bytes) -> None:
    with contextlib.suppress(WireError):
        values.unpack_request(data)


def layout(data: bytes) -> None:
    with contextlib.suppress(WireError, DecodeError):
        shape = pb.Reshaped.FromString(data)
        sizes = (shape.layout.action_size, shape.layout.result_size)
        if max(sizes) <= MOST_BYTES:  # A client holds them to the server's stated limit.
            trees = (
                Tree(decode_space(shape.observation_space, MOST_BYTES)),
                Tree(decode_space(shape.action_space, MOST_BYTES)),
            )
            actions, results = (memoryview(bytearray(data.ljust(size)[:size])) for size in sizes)
            slots = view_slots(shape.layout, *trees, ROWS, (actions, results))
            tree_cell(trees[0], slots.observations).get()


def seeds(target: str) -> list[bytes]:
    """Valid inputs to start from. The C++ fuzzers use them too."""
    leaves = [
        spaces.Box(0, 1, (2,)),
        spaces.Discrete(3),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(2),
    ]
    odd = [
        spaces.Text(3, charset="ab"),
        spaces.Sequence(leaves[0]),
        spaces.Graph(leaves[0], None),
        spaces.OneOf(leaves),
    ]
    every = [*leaves, *odd, spaces.Tuple(leaves), spaces.Dict({"a": leaves[0], 1: leaves[1]})]
    if target == "side":
        data = [2**70, {1}, 1j, range(3), np.float32(1), np.array([None]), np.random.default_rng(0)]
        sides = [
            {"table": [["a", "b"], b"\2\15", bytes(24)]},
            {"batched_infos": {"a": np.ones(2), "_a": np.ones(2, bool)}},
        ]
        return [
            *map(values.pack, sides),
            *(
                values.pack({"infos": [{"k": each}, {}]})
                for each in data + [s.sample() for s in every]
            ),
        ]
    return [
        pb.Reshaped(
            observation_space=encode_space(space),
            action_space=encode_space(leaves[1]),
            layout=plan_layout(Tree(space), Tree(leaves[1]), ROWS),
        ).SerializeToString()
        for space in every
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, corpus = sys.argv.pop(1), Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(name)):
        (corpus / f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, {"side": side, "layout": layout}[name])
    atheris.Fuzz()
