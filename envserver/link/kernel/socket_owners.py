"""Finds out whose a TCP connection is, in Linux's tables of sockets."""

from __future__ import annotations

import ipaddress
import struct
from collections.abc import Iterator
from pathlib import Path

_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_ESTABLISHED = "01"
_LOOKS = 3  # A table that changes while it is read may leave a row out.


def socket_owners(host: str, port: int, peer_port: int) -> set[int]:
    wanted = ipaddress.ip_address(host.partition("%")[0]).packed
    forms = {_as_listed(wanted), _as_listed(wanted.rjust(6, b"\xff").rjust(16, b"\0"))}
    ends = {f"{form}:{port:04X}" for form in forms}
    for table in _TABLES * _LOOKS:
        if owners := {*_owners_in(table, ends, f":{peer_port:04X}")}:
            return owners
    return set()


def _as_listed(address: bytes) -> str:
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", address))


def _owners_in(table: Path, ends: set[str], peer_port: str) -> Iterator[int]:
    for line in table.read_text().splitlines()[1:] if table.exists() else ():
        _, local, remote, state, _, _, _, owner, _, inode, *_ = line.split()
        # A socket that its process has closed has no inode, and is listed as root's.
        if local in ends and remote.endswith(peer_port) and state == _ESTABLISHED and inode != "0":
            yield int(owner)
