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
from collections.abc import Sequence
from pathlib import Path

from envserver.wire.plan import THREAD_VARIABLES, Offer

_OLDEST_PYTHON, _OLDEST_FOR_A_PROGRAM = (3, 10), (3, 7)
# Any Python 3 can run this, which prints its own version and those of the packages it is given.
_ASK_VERSIONS = """
import importlib.util, json, sys
found = {"python": "%d.%d" % sys.version_info[:2]}
if importlib.util.find_spec("gym"):
    found["gym"] = "any"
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


def choose_pythons(offers: Sequence[Offer]) -> None:
    """One that is too old for a worker runs its environment as a program. Raises ValueError."""
    old = {python for python in {offer.python for offer in offers} if python and _is_old(python)}
    for offer in offers:
        if offer.python in old:
            offer.python, offer.old_python = None, offer.python
            if offer.native_vector or offer.preset:
                raise ValueError(f"{offer.old_python} is too old for --native-vector or --preset")
    for python in {offer.python for offer in offers}:
        require_packages(python)


def _is_old(python: str) -> bool:
    """In itself, in its Gymnasium, or in that it has only gym."""
    found = _versions(python)
    if (version := _numbers(found["python"])) < _OLDEST_FOR_A_PROGRAM:
        raise ValueError(f"{python} is Python {found['python']}, and 3.7 is the oldest that works")
    if "numpy" not in found and version >= _OLDEST_PYTHON:  # It lacks more than a newer Gymnasium.
        return False
    if "gymnasium" not in found:
        return version < _OLDEST_PYTHON or "gym" in found
    return version < _OLDEST_PYTHON or _numbers(found["gymnasium"]) < _numbers(
        _floors()["gymnasium"]
    )


def require_packages(python: str | None) -> None:
    """Raises ValueError, with the command that mends it, if a worker could not run there."""
    floors, found = _floors(), _versions(python)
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
    """The base install's minimum versions, but for gRPC and greenlet, which no worker touches."""
    declared = importlib.metadata.requires("envserver") or []
    matches = filter(None, (re.fullmatch(r"([\w-]+)>=([\d.]+)", each) for each in declared))
    return {each[1]: each[2] for each in matches if not each[1].startswith(("grpcio", "greenlet"))}


def _versions(python: str | None) -> dict[str, str]:
    names = [*_floors()]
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
