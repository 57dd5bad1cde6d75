"""The forms of a spec, which says what environment to make."""

from __future__ import annotations

import re
from pathlib import PurePath

EXEC = "exec:"  # Followed by a command. `--exec COMMAND` is short for it.
DROP_IN = "env_fns"  # What a drop-in vector has as its name and its spec.

_LIBRARY = re.compile(r"(lib)?(.+?)\.(so(\.\d+)*|dylib)")


def command_in(spec: str) -> str | None:
    return spec.removeprefix(EXEC) if spec.startswith(EXEC) else None


def is_library(spec: str) -> bool:
    return command_in(spec) is None and bool(_LIBRARY.fullmatch(spec))


def names_code(spec: str) -> bool:
    """Whether making it would import, load or start something that is not Gymnasium's own."""
    return ":" in spec or is_library(spec)


def default_name(spec: str) -> str:
    """A command is named after the first file in it, as in `mpirun -n 4 ./solver`."""
    if (command := command_in(spec)) is not None:
        words = [word.strip("'\"") for word in command.split()]
        files = [word for word in words if re.search(r"/|\.[a-z]", word) and word[:1] != "-"]
        return PurePath(next(iter(files + words), "")).stem
    if library := _LIBRARY.fullmatch(PurePath(spec).name):
        return library[2]
    return spec.rpartition(":")[2]
