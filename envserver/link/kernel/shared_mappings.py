"""Lists the memory that this process has mapped as shared and writable."""

from __future__ import annotations

import ctypes
import fcntl
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from envserver.link.kernel.portable import Mapping

_LINE = re.compile(rb" rw.s \S+ \S+ \S+ +(.*)")

# Linux's PROCMAP_QUERY. These fields of its struct are the size, the flags and the address asked
# for, the start and the end of what was found, and the size and the address of room for its name.
_QUERY = struct.Struct("5Q40xI4xQ8x")
_REQUEST = 0xC0686611
_NEXT_SHARED_AND_WRITABLE = 0x1B
_MOST_NAME_BYTES = 4096


def shared_mappings() -> list[Mapping]:
    """Writing out the whole map takes half as long as a fork, so it asks Linux for these alone."""
    with Path("/proc/self/maps").open("rb", buffering=0) as maps:
        try:
            return [*_ask(maps)]
        except OSError:  # Before Linux 6.11.
            return [*_parse(maps.read())]


def _ask(maps: BinaryIO) -> Iterator[Mapping]:
    name, end = ctypes.create_string_buffer(_MOST_NAME_BYTES), 0
    while True:
        room = len(name), ctypes.addressof(name)
        query = _QUERY.pack(_QUERY.size, _NEXT_SHARED_AND_WRITABLE, end, 0, 0, *room)
        try:
            *_, start, end, size, _ = _QUERY.unpack(fcntl.ioctl(maps, _REQUEST, query))
        except FileNotFoundError:
            return
        yield Mapping(start, end, name.value if size else b"")


def _parse(maps: bytes) -> Iterator[Mapping]:
    for found in _LINE.finditer(maps):
        addresses = maps[maps.rfind(b"\n", 0, found.start()) + 1 : found.start()]
        start, end = (int(each, 16) for each in addresses.split(b"-"))
        yield Mapping(start, end, found[1])
