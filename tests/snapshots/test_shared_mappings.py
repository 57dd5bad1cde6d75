"""Both ways in which a worker finds its shared memory."""

import ctypes
import errno
import fcntl
import mmap
import os

import pytest

from envserver.link.kernel.shared_mappings import Mapping, shared_mappings


@pytest.fixture(params=["this Linux", "one that cannot be asked"])
def kernel(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOTTY, os.strerror(errno.ENOTTY))

    if request.param != "this Linux":
        monkeypatch.setattr(fcntl, "ioctl", refuse)


def described(memory, name):
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    return Mapping(start, start + len(memory), os.fsencode(name))


def test_only_memory_that_is_both_shared_and_writable_is_listed(kernel, tmp_path):
    (path := tmp_path.resolve() / "a größe file").write_bytes(bytes(mmap.PAGESIZE))
    before = {*shared_mappings()}
    with (
        path.open("r+b") as file,
        mmap.mmap(file.fileno(), 0) as named,
        mmap.mmap(-1, 2 * mmap.PAGESIZE) as nameless,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ),
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY),
    ):
        expected = {described(named, path), described(nameless, "/dev/zero (deleted)")}
        assert {*shared_mappings()} - before == expected
