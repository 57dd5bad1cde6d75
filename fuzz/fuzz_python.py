"""Coverage-guided fuzzing of the Python decoders. `make fuzz` runs it.

    python fuzz/fuzz_python.py side|layout|socket|core|program CORPUS_DIR [libFuzzer's flags]

A decoder may raise WireError, and nothing else. The compiled core may decline, and otherwise must
agree with Python. `make fuzz` builds a core with coverage and sanitisers for that.
"""

import contextlib
import json
import sys
import warnings
from pathlib import Path
from typing import Any

import atheris
import msgpack
import numpy as np
from google.protobuf.message import DecodeError
from gymnasium import spaces

with atheris.instrument_imports(include=["envserver"]):
    from agentclient.stepping.info_batching import Part, batch_infos
    from agentclient.stepping.results import unpack_for_core
    from agentclient.transport.commands import SideReader
    from envserver.core import compiled
    from envserver.sdk import envserver_program as sdk
    from envserver.wire import WireError
    from envserver.wire import envserver_pb2 as pb
    from envserver.wire.encoding import values
    from envserver.wire.encoding.info_table import table_codec, tabulate
    from envserver.wire.encoding.objects import CLIENT_PLAIN
    from envserver.wire.encoding.spaces import decode_space, encode_space
    from envserver.wire.frames.codecs import tree_codec
    from envserver.wire.frames.layout import plan_layout, view_slots
    from envserver.wire.frames.rows import Rows
    from envserver.wire.frames.tree import Tree
    from envserver.wire.sockets.packets import Packets
    from envserver.worker.simulators.messages import Description, read_picture
from tests.exact import assert_same

ROWS, MOST_BYTES = 2, 4096
MARK = b"\xc1\xc1"  # msgpack gives this byte no meaning.
NUMBERS = {"a": 1, "b": 0.5, "c": True, "d": np.float32(2)}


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
            tree_codec(trees[0], slots.observations).get()


def packets_in(data: bytes, at_once: int) -> tuple[str, bytes]:
    """The bodies among `data`, if so many bytes arrive at once, and the frame that they leave."""
    packets, frame = Packets([1, 1], MOST_BYTES), memoryview(bytearray(16))
    rows = Rows(frame, [pb.Slot(dtype="float64")], ROWS)
    packets.use_frames(rows, rows)
    with contextlib.suppress(WireError):
        for start in range(0, len(data), at_once):
            packets.feed(memoryview(data)[start : start + at_once])
    return repr(packets.bodies), bytes(frame)


def socket(data: bytes) -> None:
    """The first byte chooses how the rest is divided."""
    if data:
        assert packets_in(data[1:], 1 + data[0]) == packets_in(data[1:], 2**20)


def program(data: bytes) -> None:
    """A mark divides a simulator's description from an outcome, which is also read as a picture."""
    description, _, answer = data.partition(MARK)
    with contextlib.suppress(WireError):
        Description(description, MOST_BYTES).read_outcome(answer)
    with contextlib.suppress(WireError):
        read_picture(answer)


def program_seeds() -> list[bytes]:
    leaves = [
        sdk.box(0, [1, 2], (2,)),
        sdk.discrete(3),
        sdk.multi_discrete([2]),
        sdk.multi_binary(8),
    ]
    info = json.dumps(sdk.to_json({"a": np.ones(2), "b": [1, None]})).encode()
    facts = {"action": leaves[1], "infos": ["x"], "id": "A-v0", "fps": 5, "max_episode_steps": 9}
    return [
        json.dumps({"observation": space, **facts}).encode() + MARK + bytes(26) + info
        for space in [*leaves, sdk.named({"a": leaves[0]}), sdk.ordered(leaves[1])]
    ]


def read_part(side: bytes, rows: int) -> Part:
    return Part(range(rows), SideReader(CLIENT_PLAIN).read(side, rows) if side else {})


def canonical(value: Any) -> Any:
    """True and NaN each have many bit patterns, and a decoder need not keep which it was."""
    if isinstance(value, np.ndarray) and value.dtype == bool:
        return value.view(np.uint8) != 0
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.where(np.isnan(value), value.dtype.type("nan"), value)
    if isinstance(value, dict):
        return {key: canonical(each) for key, each in value.items()}
    return (
        type(value)("nan") if isinstance(value, float | np.floating) and value != value else value
    )


def table_side(rows: int) -> bytes:
    return values.pack({"table": [*tabulate([NUMBERS] * rows)]})


def core(data: bytes) -> None:
    """The first byte gives two workers' numbers of rows, and a mark divides their side messages."""
    if not data:
        return
    counts, sides = [1 + (data[0] & 1), 1 + (data[0] >> 1 & 1)], data[1:].partition(MARK)[::2]
    for workers in (1, 2):
        arrived = [(at, range(counts[at]), sides[at]) for at in range(workers)]
        if found := compiled.ResultReader([np.zeros(2)], unpack_for_core).read(arrived):
            parts = [*map(read_part, sides, counts[:workers])]
            assert_same(canonical(found[-1]), canonical(batch_infos(parts, sum(counts[:workers]))))
    if (info := table_codec(tabulate([NUMBERS]), 1).only_info(sides[0])) is not None:
        assert_same(canonical(info), canonical(read_part(sides[0], 1).infos()[0]))


def core_seeds() -> list[bytes]:
    infos = [NUMBERS, {"a": 0.5, "e": np.ones((2, 1), np.int8)}, {"a": -(2**40)}, {}]
    sides = [values.pack({"infos": [info]}) for info in infos]
    sides.append(table_side(1))
    return [b"\0" + first + MARK + second for first in sides for second in sides]


def seeds(target: str) -> list[bytes]:
    """Valid inputs to start from. The C++ fuzzers use them too."""
    if target == "core":
        return core_seeds()
    if target == "program":
        return program_seeds()
    if target == "socket":
        heads = [msgpack.packb([workers, [b"a", [b"b"]]]) for workers in ([], [1], [0, 1])]
        return [b"\2" + len(head).to_bytes(8, "little") + head + bytes(16) for head in heads]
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
    targets = {each.__name__: each for each in (side, layout, socket, core, program)}
    atheris.Setup(sys.argv, targets[name])
    atheris.Fuzz()
