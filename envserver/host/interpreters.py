"""The Pythons that workers run in: the server's own, or a simulator's, from `--python`."""

from __future__ import annotations

import importlib.metadata
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from envserver.wire.plan import THREAD_VARIABLES

_OLDEST_PYTHON = (3, 10)
# Any Python 3 can run this, which prints its own version and those of the packages it is given.
_ASK_VERSIONS = """
import json, sys
found = {"python": "%d.%d" % sys.version_info[:2]}
for name in sys.argv[1:]:
    try:
        import importlib.metadata
        found[name] = importlib.metadata.version(name)
    except ImportError:
        pass
print(json.dumps(found))
"""


def locate(given: str) -> str:
    """From the path of a Python or of its virtual environment, or from a command's name."""
    path = Path(given).expanduser()
    found = shutil.which(path / "bin/python" if path.is_dir() else path)
    if found is None:
        raise ValueError(f"--python {given} is neither a Python nor a virtual environment")
    return str(Path(found).absolute())  # Not resolved: the link is what makes it virtual.


def require_packages(python: str | None) -> None:
    """Raises ValueError, with the command that mends it, if a worker could not run there."""
    floors = _floors()
    found = _versions(python, [*floors])
    python = python or sys.executable
    if _numbers(found["python"]) < _OLDEST_PYTHON:
        raise ValueError(f"{python} is Python {found['python']}, and workers need 3.10 or newer")
    lacking = [name for name in floors if _numbers(found.get(name, "")) < _numbers(floors[name])]
    if lacking:
        has = [f"{name} {found[name]}" if name in found else f"no {name}" for name in lacking]
        command = [python, "-m", "pip", "install", *(f"{n}>={floors[n]}" for n in lacking)]
        raise ValueError(
            f"{python} has {' and '.join(has)}. To get what workers need, run: "
            f"{shlex.join(command)}"
        )


def _floors() -> dict[str, str]:
    """The base install's minimum versions, but for gRPC, which no worker touches."""
    declared = importlib.metadata.requires("envserver") or []
    matches = filter(None, (re.fullmatch(r"([\w-]+)>=([\d.]+)", each) for each in declared))
    return {each[1]: each[2] for each in matches if not each[1].startswith("grpcio")}


def _versions(python: str | None, names: list[str]) -> dict[str, str]:
    if python is None:
        found = {"python": sys.version.split()[0]}
        for name in names:
            for distribution in importlib.metadata.distributions(name=name):
                found.setdefault(name, distribution.version)
        return found
    try:
        answer = subprocess.run(
            [python, "-c", _ASK_VERSIONS, *names], capture_output=True, check=True, timeout=60
        )
        return dict(json.loads(answer.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise ValueError(f"--python {python} does not run as Python 3 does") from None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def user_chose_threads() -> bool:
    return any(name in os.environ for name in THREAD_VARIABLES)


def variables_for(python: str | None) -> dict[str, str]:
    """What a new Python gets on top of the server's environment variables."""
    variables = {} if user_chose_threads() else dict.fromkeys(THREAD_VARIABLES, "1")
    if python:  # As if it were activated, for the programs that came with the simulator.
        variables["PATH"] = os.pathsep.join([str(Path(python).parent), *os.get_exec_path()])
    return variables
