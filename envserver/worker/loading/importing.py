"""Finds what a spec names. This is the only code that imports the operator's."""

from __future__ import annotations

import contextlib
import difflib
import functools
import importlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from envserver.wire.plan import IMPORTING_VARIABLE
from envserver.wire.program import Program, thaw
from envserver.worker.errors import RefusedError


def adopt(program: Program) -> None:
    """See the modules and the ids that the program which launched the server sees."""
    sys.path[:] = dict.fromkeys([*program.path, *sys.path])
    for frozen in program.registry:
        with contextlib.suppress(Exception):  # It may be one that this session has no use for.
            spec = thaw(frozen)
            gymnasium.registry[spec.id] = spec
    if program.registry:  # A package registers its ids again when it is imported here.
        warnings.filterwarnings("ignore", ".*Overriding environment .* already in registry")


@contextlib.contextmanager
def importing(spec: str) -> Iterator[None]:
    """Lets `agentclient.launch` tell that a file launches the very server that imports it."""
    before = os.environ.get(IMPORTING_VARIABLE)
    os.environ[IMPORTING_VARIABLE] = f"{before}\n{spec}" if before else spec
    try:
        yield
    finally:
        os.environ.pop(IMPORTING_VARIABLE, None)
        os.environ |= {IMPORTING_VARIABLE: before} if before else {}


def find(spec: str) -> str | Callable[..., Any]:
    """An id of Gymnasium's registry, or a factory."""
    source, _, name = spec.rpartition(":")
    module = import_source(source) if source else None
    # An id without a version means its newest, unless the module has a factory of that name.
    if name in gymnasium.registry or (
        not hasattr(module, name)
        and any(each.startswith(f"{name}-v") for each in gymnasium.registry)
    ):
        return name
    if module is not None:
        return _attribute(module, name, gymnasium.registry)
    if name.endswith(".py"):
        raise RefusedError(f"name the function or class that makes it, as in {name}:make_env")
    example = f"ale_py:{name}" if name.startswith("ALE/") else f"its_package:{name}"
    raise RefusedError(
        f"Gymnasium has no environment {name!r}.{_suggest(name, gymnasium.registry)} "
        f"If a package registers it, name the package too: {example}"
    )


def find_callable(spec: str, flag: str, usual_kind: str) -> Callable[..., Any]:
    source, _, name = spec.rpartition(":")
    if not source:
        raise RefusedError(f"{flag} takes module:{usual_kind}, but got {spec!r}")
    return _attribute(import_source(source), name, [])


def _attribute(module: ModuleType, name: str, ids: Iterable[str]) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(found):
        names = [*ids, *(key for key, value in vars(module).items() if callable(value))]
        raise RefusedError(f"{module.__name__} provides no {name!r}.{_suggest(name, names)}")
    return found


def _suggest(name: str, known: Iterable[str]) -> str:
    by_folded = {each.casefold(): each for each in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(by_folded[each] for each in close)}?" if close else ""


@functools.cache
def import_source(source: str) -> ModuleType:
    if source.endswith(".py"):
        return _import_file(Path(source).expanduser())
    sys.path.append(str(Path.cwd()))
    return importlib.import_module(source)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise RefusedError(f"there is no file {path}")
    sys.path.insert(0, str(path.resolve().parent))  # As `python file.py` does, for its neighbours.
    loaded = sys.modules.get(path.stem)
    if loaded and Path(getattr(loaded, "__file__", None) or "").resolve() == path.resolve():
        return loaded
    name = f"{path.stem}_env" if loaded else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None  # It is a .py file.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
