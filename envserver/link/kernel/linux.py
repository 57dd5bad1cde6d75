"""What Linux does better, or alone."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import functools
import math
import os
import platform
import re
import socket
from collections.abc import Iterator
from pathlib import Path

from envserver.link.kernel.portable import Mapping, Portable
from envserver.link.kernel.shared_mappings import shared_mappings
from envserver.link.kernel.socket_owners import socket_owners

# The Pythons of conda-forge and uv are built for an older C library, and so lack `os.memfd_create`
# and these constants.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SEAL, _F_SEAL_SHRINK = 1033, 1, 2
_PUNCH_HOLE = 3  # With FALLOC_FL_KEEP_SIZE, as it must be.
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_FUTEX_WAIT_BITSET, _FUTEX_WAKE_BITSET = 9, 10
_SYS_FUTEX = {"x86_64": 202, "ppc64le": 221, "s390x": 238}.get(platform.machine(), 98)

_libc = ctypes.CDLL(None, use_errno=True)
_Timespec = ctypes.c_long * 2


class Linux(Portable):
    CAN_ADOPT = True
    CAN_TELL_OWNERS = Path("/proc/net/tcp").exists()

    def usable_cpus(self, root: Path | None = None) -> int:
        """The processors that it may run on, or the smallest quota of its control groups."""
        return min([len(os.sched_getaffinity(0)), *(_quotas(root) if root else _own_quotas())])

    def anonymous_file(self) -> int:
        """Nobody can shrink it, because touching a page that has been cut off is a SIGBUS."""
        descriptor: int = _libc.memfd_create(b"envserver", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_SEAL)
        return descriptor

    def reserve(self, descriptor: int, start: int, end: int) -> None:
        """A lack of memory is an error now, and not a SIGBUS later."""
        os.posix_fallocate(descriptor, start, end - start)

    def release(self, descriptor: int, start: int, size: int) -> None:
        _libc.fallocate(descriptor, _PUNCH_HOLE, ctypes.c_int64(start), ctypes.c_int64(size))

    def sleep_on(self, word: ctypes.c_uint32, value: int, bit: int, deadline: float) -> None:
        until = _Timespec(int(deadline), int(deadline % 1 * 1e9))
        _libc.syscall(_SYS_FUTEX, ctypes.byref(word), _FUTEX_WAIT_BITSET, value, until, None, bit)

    def wake(self, word: ctypes.c_uint32, bits: int) -> None:
        word.value += 1
        address = ctypes.byref(word)
        _libc.syscall(_SYS_FUTEX, address, _FUTEX_WAKE_BITSET, 2**31 - 1, None, None, bits)

    def local_address(self, name: str) -> str:
        return f"\0{name}"

    def limit_silence(self, connection: socket.socket, seconds: int) -> None:
        super().limit_silence(connection, seconds)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, seconds // 2)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * seconds)

    def owners(self, host: str, port: int, peer_port: int) -> set[int]:
        return socket_owners(host, port, peer_port)

    def adopt_orphans(self) -> bool:
        return not _libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)

    def set_process_name(self, name: str) -> None:
        _libc.prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)

    def die_first(self) -> None:
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")

    def resident_bytes(self) -> int:
        return int(_read(Path("/proc/self/statm")).split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def descriptors(self) -> dict[int, str]:
        found = {}
        for name in os.listdir("/proc/self/fd"):  # noqa: PTH208
            with contextlib.suppress(OSError):  # The listing's own has been closed.
                found[int(name)] = os.readlink(f"/proc/self/fd/{name}")  # noqa: PTH115
        return found

    def reopen(self, descriptor: int) -> int:
        return os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)

    def shared_mappings(self) -> list[Mapping]:
        return shared_mappings()

    def libraries(self) -> set[str]:
        found = re.findall(rb" r-xp \S+ \S+ \S+ +(/.*)", Path("/proc/self/maps").read_bytes())
        return {os.fsdecode(each) for each in found}

    def threads(self) -> Iterator[tuple[str, bool]]:
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):  # It has ended.
                if int(task.name) != os.getpid():
                    name, state, _ = _status(task)
                    yield name, state == "S"

    def processes(self) -> set[int]:
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208

    def parent_and_name(self, pid: int) -> tuple[int, str]:
        name, state, parent = _status(Path(f"/proc/{pid}"))
        if state == "Z":
            raise ProcessLookupError
        return parent, name

    def variables(self, pid: int) -> list[bytes]:
        return Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")[:-1]


def _status(task: Path) -> tuple[str, str, int]:
    """Its name, its state and its parent."""
    start, _, rest = _read(task / "stat").rpartition(")")
    state, parent = rest.split()[:2]
    return start.partition("(")[2], state, int(parent)


def _read(path: Path) -> str:
    """The kernel cuts a name at 15 bytes, even in the middle of a character."""
    return path.read_text("utf-8", "replace")


def _quotas(root: Path) -> Iterator[int]:
    for folder in _control_groups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, then v1.
            with contextlib.suppress(OSError, ValueError):  # No such file, or a quota of "max".
                quota, period = map(int, " ".join(_read(folder / n) for n in names).split())
                if quota > 0:
                    yield math.ceil(quota / period)


@functools.cache  # Forked workers inherit it, and start a tenth sooner.
def _own_quotas() -> list[int]:
    return [*_quotas(Path("/"))]


def _control_groups(root: Path) -> Iterator[Path]:
    """Its own and those above. In a container only the top may be there, and is its own."""
    with contextlib.suppress(OSError):
        for line in _read(root / "proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                for each in (own, *own.parents):
                    yield root / "sys/fs/cgroup" / controllers / each
