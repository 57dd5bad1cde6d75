"""Coverage-guided fuzzing of the Python decoders. `make fuzz` runs it.

    python fuzz/fuzz_python.py side|layout|socket|core CORPUS_DIR [libFuzzer's flags]

A decoder may raise WireError, and nothing else. The compiled core may decline, and otherwise must
agree with Python. `make fuzz` builds a core with coverage and sanitisers for that.
"""

import contextlib
import struct
import sys
import warnings
from pathlib import Path
from typing import Any

import atheris
import numpy as np
from google.protobuf.message import DecodeError
from gymnasium import spaces

with atheris.instrument_imports(include=["envserver"]):
    from agentclient.stepping.info_batching import Part, batch_infos
    from agentclient.transport.commands import SideReader
    from envserver.core import compiled
    from envserver.wire import WireError
    from envserver.wire import envserver_pb2 as pb
    from envserver.wire.encoding import values
    from envserver.wire.encoding.info_table import table_codec, tabulate
    from envserver.wire.encoding.objects import CLIENT_PLAIN
    from envserver.wire.encoding.spaces import decode_space, encode_space
    from envserver.wire.frames.codecs import tree_codec
    from envserver.wire.frames.layout import plan_layout, view_slots
    from envserver.wire.frames.tree import Tree
    from envserver.wire.sides import SidesCodec
    from envserver.wire.step_socket import Parser
from tests.exact import assert_same

ROWS, MOST_BYTES = 2, 4096
FRAME_BYTES = (8, 65544)  # The second is past the parser's buffer.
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


def messages_in(data: bytes, frame_size: int, at_once: int) -> tuple[list[object], bytes]:
    """The messages among `data`, if so many bytes arrive at once, and the frame they leave."""
    parser = Parser(131072)
    parser.frame = frame = memoryview(bytearray(frame_size))
    # Inputs are short, so filler completes a large message. As a header it is refused.
    rest = memoryview(data + b"\xff" * 2**18)
    with contextlib.suppress(WireError):
        while rest:
            size = min(len(parser.space), len(rest), at_once if len(rest) > 2**18 else 50_000)
            assert size  # A read into no space would look like the connection's end.
            parser.space[:size], rest = rest[:size], rest[size:]
            parser.advance(size)
    return list(parser.messages), bytes(frame)


def socket(data: bytes) -> None:
    """The first byte chooses a small or a large frame, and the second how the rest is divided."""
    if len(data) >= 2:
        given = (data[2:], FRAME_BYTES[data[0] & 1])
        assert messages_in(*given, 1 + data[1]) == messages_in(*given, 2**20)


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
        batch = compiled.InfoBatcher(counts[:workers]).batch
        batch([table_side(count) for count in counts[:workers]])  # So that it knows a form.
        if (batched := batch(sides[:workers])) is not None:
            parts = [*map(read_part, sides, counts[:workers])]
            assert_same(canonical(batched), canonical(batch_infos(parts, sum(counts[:workers]))))
    if (info := table_codec(tabulate([NUMBERS]), [1]).only_info(sides[:1])) is not None:
        assert_same(canonical(info), canonical(read_part(sides[0], 1).infos()[0]))
    if (unpacked := compiled.SidesCodec(lambda _: None).unpack(sides[0])) is not None:
        assert unpacked == SidesCodec().unpack(sides[0])


def core_seeds() -> list[bytes]:
    infos = [NUMBERS, {"a": 0.5, "e": np.ones((2, 1), np.int8)}, {"a": -(2**40)}, {}]
    sides = [values.pack({"infos": [info]}) for info in infos]
    sides.append(table_side(1))
    sides.append(values.pack({"batched_infos": {"a": np.ones(2), "_a": np.ones(2, bool)}}))
    sides.append(SidesCodec().pack(sides))
    return [b"\0" + first + MARK + second for first in sides for second in sides]


def seeds(target: str) -> list[bytes]:
    """Valid inputs to start from. The C++ fuzzers use them too."""
    if target == "core":
        return core_seeds()
    if target == "socket":
        header = struct.Struct("<II").pack
        return [
            b"\0\2" + header(9, 2) + b"a frame!ab" + header(0, 0) + header(0, 3) + b"abc",
            b"\1\7" + header(0, 1) + b"a" + header(FRAME_BYTES[1] + 1, 70_000),
        ]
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
    atheris.Setup(sys.argv, {"side": side, "layout": layout, "socket": socket, "core": core}[name])
    atheris.Fuzz()
