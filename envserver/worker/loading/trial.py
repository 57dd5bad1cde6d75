"""What the server learns from making an offer's environment once, when it starts."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from envserver.text.pairs import split_wrapper
from envserver.wire.plan import Plan, TrialReport
from envserver.worker.attributes import layers
from envserver.worker.loading.sources import is_library


class Trial:
    """Begin it before the environment is made."""

    def __init__(self) -> None:
        self._modules, self._variables = set(sys.modules), dict(os.environ)

    def report(self, plan: Plan, env: Any) -> bytes:
        own = {*_own_packages(plan, env)}
        libraries = [
            name
            for name, module in list(sys.modules.items())
            if name not in self._modules
            and is_library(module)
            and vars(module).get("__name__") == name
            and not belongs_to(name, own)
        ]
        return TrialReport(libraries, sorted(own), changed(self._variables)).to_json().encode()


def changed(variables: dict[str, str]) -> list[str]:
    """The names of the environment variables that are no longer as in this copy."""
    return sorted({name for name, _ in variables.items() ^ os.environ.items()})


def belongs_to(module: str, packages: set[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def _own_packages(plan: Plan, env: Any) -> Iterator[str]:
    """Those that define the environment and its wrappers."""
    named = [plan.offer.spec, *(split_wrapper(each)[0] for each in plan.offer.wrappers)]
    sources = [each.rpartition(":")[0] for each in named]
    sources += [type(layer).__module__ for layer in layers(env)]
    for parts in (source.split(".") for source in sources if source):
        if parts[0] != "gymnasium":
            yield parts[0]
        elif parts[1:2] == ["envs"]:  # Gymnasium itself is a library, and holds many families.
            yield ".".join(parts[:3])
