"""The Ray actor that runs one server, and the files that go with it."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from agentclient.errors import RefusedError
from agentclient.servers.launching import LaunchedServer
from envserver.text.specs import command_in, is_library
from envserver.wire import envserver_pb2 as pb


def pack_files(source: pb.Source) -> tuple[pb.Source, dict[str, bytes]]:
    """The user's own files by name, and the source as it reads from a directory that holds them."""
    files: dict[str, bytes] = {}

    def pack(path: Path) -> Path:
        try:
            code = path.expanduser().read_bytes()
        except OSError as error:
            raise RefusedError(f"cannot read {path}: {error.strerror}") from None
        if files.setdefault(path.name, code) != code:
            raise RefusedError(f"two different files are named {path.name}; rename one")
        return Path(path.name)

    return _with_files_moved(source, pack), files


def _with_files_moved(source: pb.Source, move: Callable[[Path], Path]) -> pb.Source:
    """`move` is given each file that is named, and each module in the working directory."""

    def rewrite(spec: str) -> str:
        name, rest = re.fullmatch(r"(?s)([\w./-]+=|)(.*)", spec).groups()  # type: ignore[union-attr]
        if command_in(rest) is not None:  # A program must be installed on every node.
            return spec
        if is_library(rest):
            return f"{name}{move(Path(rest))}"
        if parts := re.fullmatch(r"(.+):([^:]*)", rest):
            if parts[1].endswith(".py"):
                return f"{name}{move(Path(parts[1]))}:{parts[2]}"
            if (module := Path(f"{parts[1]}.py")).is_file():
                move(module)
        return spec

    moved = pb.Source()
    moved.CopyFrom(source)
    moved.spec, moved.wrappers[:] = rewrite(source.spec), map(rewrite, source.wrappers)
    return moved


def _place_file(name: str, code: bytes, scratch: Path) -> Path:
    """Where Ray's `working_dir` holds the file, it runs from there, beside what it may open."""
    import ray

    if ray.get_runtime_context().runtime_env.get("working_dir"):
        named = [each for each in Path().rglob(glob.escape(name)) if each.is_file()]
        if len(same := [each for each in named if each.read_bytes() == code]) == 1:
            return same[0]
    (scratch / name).write_bytes(code)
    return scratch / name


def _forget_rays_threads(flags: list[str]) -> None:
    """Ray sets the variable to its actor's whole cores, which each worker would take for itself."""
    ray, threads = sys.modules.get("ray"), os.environ.get("OMP_NUM_THREADS", "")
    given = ray.get_runtime_context().runtime_env if ray and ray.is_initialized() else {}
    is_chosen = "OMP_NUM_THREADS" in given.get("env_vars", {}) or not threads.isdigit()
    if not is_chosen and any(f"--cpus={int(threads) + part}" in flags for part in (0, 1)):
        del os.environ["OMP_NUM_THREADS"]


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
        scratch = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="envserver-"))
        places = {name: _place_file(name, code, Path(scratch)) for name, code in files.items()}
        placed = _with_files_moved(
            pb.Source.FromString(source), lambda path: places.get(path.name, path)
        )
        # For those that are named as modules. The working directory stays the one that Ray chose.
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [scratch, os.getenv("PYTHONPATH")]))
        _forget_rays_threads(flags)
        with tempfile.TemporaryDirectory() as private:  # Only for as long as it takes to read them.
            for flag, contents in secret.items():
                Path(private, flag).write_bytes(contents)
                flags = [*flags, f"--{flag}={Path(private, flag)}"]
            self._server = LaunchedServer(placed, flags)
        self._cleanup.enter_context(self._server)
        return self._server.address

    def wait(self) -> None:
        self._server._wait()

    def stop(self) -> None:
        self._cleanup.close()
