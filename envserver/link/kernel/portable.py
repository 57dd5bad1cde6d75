"""What any POSIX system can do. macOS uses this."""

from __future__ import annotations

import ctypes
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

_POLL_SECONDS = 1e-3


class Mapping(NamedTuple):
    start: int
    end: int
    name: bytes


class Portable:
    """It cannot look into a process. So it starts no template, and takes no snapshot."""

    CAN_ADOPT = CAN_TELL_OWNERS = False

    def usable_cpus(self) -> int:
        return os.cpu_count() or 1

    # Shared memory.

    def anonymous_file(self) -> int:
        """The descriptor of a file without a name, which nobody has to remove."""
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())

    def reserve(self, descriptor: int, start: int, end: int) -> None:
        """Claim that part of the file."""
        if os.fstat(descriptor).st_size < end:
            os.pwrite(descriptor, b"\0", end - 1)  # Unlike ftruncate, it undoes no peer's growth.

    def release(self, descriptor: int, start: int, size: int) -> None:
        """Free that part of the file, whose contents are no longer needed."""

    def sleep_on(self, word: ctypes.c_uint32, value: int, bit: int, deadline: float) -> None:
        """Until a `wake` with this bit, unless the word has another value. It may return early."""
        while word.value == value and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def wake(self, word: ctypes.c_uint32, bits: int) -> None:
        word.value += 1

    # Sockets.

    def local_address(self, name: str) -> str | None:
        """For a Unix socket that leaves no file behind, if there are such."""
        return None

    def limit_silence(self, connection: socket.socket, seconds: int) -> None:
        """Have a TCP connection break when the other host has not answered for about so long."""
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def owners(self, host: str, port: int, peer_port: int) -> set[int]:
        """The accounts that hold this machine's TCP connections from `host` and `port`."""
        return set()

    # Processes.

    def adopt_orphans(self) -> bool:
        """Become the parent of descendants that lose theirs. Returns whether that is possible."""
        return False

    def set_process_name(self, name: str) -> None:
        """The one that `top` shows."""

    def die_first(self) -> None:
        """When the machine runs out of memory, this process is to be killed before its parent."""

    def resident_bytes(self) -> int | None:
        return None

    def descriptors(self) -> dict[int, str]:
        """This process's, each with the name of what it is open on."""
        return {}

    def reopen(self, descriptor: int) -> int:
        """Another descriptor that reads the same file, with a position of its own."""
        raise NotImplementedError

    def shared_mappings(self) -> list[Mapping]:
        """The memory that this process has mapped as shared and writable."""
        return []

    def libraries(self) -> set[str]:
        """The files whose machine code this process has loaded."""
        return set()

    def threads(self) -> Iterator[tuple[str, bool]]:
        """For each but the main one, its name and whether it sleeps."""
        return iter(())

    def processes(self) -> set[int]:
        return set()

    def parent_and_name(self, pid: int) -> tuple[int, str]:
        """Raises OSError if the process has ended."""
        raise NotImplementedError

    def variables(self, pid: int) -> list[bytes]:
        """Its environment, as NAME=VALUE. Raises OSError if that cannot be read."""
        raise NotImplementedError
