"""The side messages of a lock step, as the bytes of a Reply that has no other field.

A process wakes with cold caches, and protobuf then takes ten microseconds for these few bytes. So
envserver/core/sides.h is a compiled twin.
"""

from __future__ import annotations

from collections.abc import Sequence

from envserver.core import compiled
from envserver.wire import envserver_pb2 as pb


class SidesCodec:
    def pack(self, sides: Sequence[bytes]) -> bytes:
        return pb.Reply(sides=sides).SerializeToString() if sides else b""

    def unpack(self, data: bytes) -> Sequence[bytes]:
        return tuple(pb.Reply.FromString(data).sides) if data else ()


def quickest_sides_codec() -> SidesCodec:
    codec: SidesCodec = compiled.SidesCodec(SidesCodec().unpack) if compiled else SidesCodec()
    return codec
