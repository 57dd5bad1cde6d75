"""The Ray actor that runs one server, and the files that go with it."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from pathlib import Path

from agentclient.errors import RefusedError
from agentclient.launching import LaunchedServer
from envserver.wire import envserver_pb2 as pb


def pack_files(source: pb.Source) -> tuple[pb.Source, dict[str, bytes]]:
    """The user's own files by name, and the source as it reads from a directory that holds them."""
    files: dict[str, bytes] = {}

    def pack(spec: str) -> str:
        parts = re.fullmatch(r"([\w./-]+=)?(.+):([^:]*)", spec)
        if not parts:
            return spec
        is_file = parts[2].endswith(".py")
        path = Path(parts[2] if is_file else f"{parts[2]}.py").expanduser()
        if not (is_file or path.is_file()):  # A module that is installed.
            return spec
        try:
            code = path.read_bytes()
        except OSError as error:
            raise RefusedError(f"cannot read {path}: {error.strerror}") from None
        if files.setdefault(path.name, code) != code:
            raise RefusedError(f"two different files are named {path.name}; rename one")
        return f"{parts[1] or ''}{path.name}:{parts[3]}" if is_file else spec

    packed = pb.Source()
    packed.CopyFrom(source)
    packed.spec, packed.wrappers[:] = pack(source.spec), map(pack, source.wrappers)
    return packed, files


class Host:
    """Its server is its child, and ends with it."""

    def __init__(self) -> None:
        self._cleanup = contextlib.ExitStack()

    def host(self) -> str:
        import ray

        return str(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]

    def start(
        self, source: bytes, files: dict[str, bytes], secret: dict[str, bytes], flags: list[str]
    ) -> str:
        """`secret` has the contents for each flag that takes such a file. Returns the address."""
        if files:
            os.chdir(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="envserver-")))
        for name, code in files.items():
            Path(name).write_bytes(code)
        with tempfile.TemporaryDirectory() as private:  # Only for as long as it takes to read them.
            for flag, contents in secret.items():
                Path(private, flag).write_bytes(contents)
                flags = [*flags, f"--{flag}={Path(private, flag)}"]
            self._server = LaunchedServer(pb.Source.FromString(source), flags)
        self._cleanup.enter_context(self._server)
        return self._server.address

    def wait(self) -> None:
        self._server._wait()

    def stop(self) -> None:
        self._cleanup.close()
