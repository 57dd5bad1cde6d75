"""Packets: a link's turns as bytes, between our own client and the server's relay.

A packet is the size of its head in eight little-endian bytes, the head, and rows of a frame. The
head is `[workers, body]` in msgpack. The rows are those of these workers, in the order of
`Rows.spans`, or else the whole frame if all of the session's workers are named.

The client's body is `[turn, first_ready, messages]`, as it would post them to the link, and its
rows are actions. The relay's body is the list of answers that it has collected, and its rows are
results. This format is private, so change PRIVATE_VERSION with it.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import Any, TypeAlias

import msgpack
import numpy as np

from envserver.wire import WireError
from envserver.wire.frames.rows import Rows

Packet: TypeAlias = list[bytes | memoryview]  # Its rows are views of the frame.

# gRPC copies a message several times. A piece of this size stays in the cache.
PIECE_BYTES = 2**20
_HEAD_BYTES_PER_WORKER = 64  # Beside its message.


class Packets:
    """One end. It says where the next bytes are to go, so that rows are received in their place."""

    def __init__(self, worker_sizes: Sequence[int], max_message: int) -> None:
        self.bodies: collections.deque[Any] = collections.deque()  # Of those that have arrived.
        self.count = 0  # Of all that ever have.
        starts = itertools.accumulate(worker_sizes, initial=0)
        self._rows = [*itertools.starmap(range, itertools.pairwise(starts))]
        self._everyone = [*range(len(worker_sizes))]
        self._limit = len(worker_sizes) * (max_message + _HEAD_BYTES_PER_WORKER)
        self._pack = msgpack.Packer().pack
        self.start_afresh()

    def use_frames(self, outgoing: Rows, incoming: Rows) -> None:
        self._outgoing, self._incoming = outgoing, incoming

    def start_afresh(self) -> None:
        """Forget a packet that has arrived in part."""
        self._spaces = self._read()
        self.space = next(self._spaces)

    def close(self) -> None:
        """Its reader would otherwise keep it, and the frames, until a collection."""
        self._spaces.close()

    def write(self, workers: list[int], body: Any) -> Packet:
        head = self._pack([workers, body])
        return [len(head).to_bytes(8, "little"), head, *self._spans(self._outgoing, workers)]

    def advance(self, count: int) -> None:
        """So many bytes have been written to the start of `space`."""
        self.space = self.space[count:] or next(self._spaces)

    def feed(self, data: memoryview) -> None:
        space, start, end = self.space, 0, len(data)
        while (stop := start + len(space)) <= end:
            space[:], start = data[start:stop], stop
            space = next(self._spaces)
        space[: end - start] = data[start:]
        self.space = space[end - start :]

    def _read(self) -> Generator[memoryview, None, None]:
        """Each space in turn, none of them empty. It goes on once that is full."""
        header = memoryview(bytearray(8))
        while True:
            yield header
            if not 0 < (size := int.from_bytes(header, "little")) <= self._limit:
                raise WireError(f"a packet of {size} bytes is past the limit of {self._limit}")
            yield (head := np.empty(size, np.uint8).data)  # It takes no memory until it is filled.
            try:
                workers, body = msgpack.unpackb(head, max_array_len=max(len(self._rows), 3))
                spans = self._spans(self._incoming, workers)
            except (ValueError, TypeError, IndexError, msgpack.UnpackException) as error:
                raise WireError("a packet is malformed") from error
            yield from filter(None, spans)
            self.bodies.append(body)
            self.count += 1

    def _spans(self, frame: Rows, workers: list[int]) -> list[memoryview]:
        if workers == self._everyone:
            return [frame.frame]
        return [span for worker in workers for span in frame.spans(self._rows[worker])]


def in_batches(messages: collections.deque[bytes]) -> Iterator[bytes]:
    """Takes serialised messages until none is left. Protobuf reads those that are joined as one."""
    while messages:
        size = len((batch := [messages.popleft()])[0])
        while messages and (size := size + len(messages[0])) <= PIECE_BYTES:
            batch.append(messages.popleft())
        yield b"".join(batch)


def in_pieces(packet: Packet) -> Iterator[bytes]:
    """Its bytes, for gRPC."""
    held: Packet = []
    room = PIECE_BYTES
    for whole in packet:
        part = memoryview(whole)
        while len(part) > room:
            yield b"".join([*held, part[:room]])
            held, part, room = [], part[room:], PIECE_BYTES
        held.append(part)
        room -= len(part)
    yield b"".join(held)
