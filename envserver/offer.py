"""What the operator offers under one name, and what a worker is told to build from it."""

from __future__ import annotations

import ast
import dataclasses
import json
import re
from dataclasses import dataclass, field
from typing import Any

from envserver.wire.commandline import python_running

# Gymnasium's own environments whose steps take a few microseconds. A worker costs as much as a
# dozen of those.
_TOYS = re.compile(
    r"(CartPole|MountainCar\w*|Pendulum|Blackjack|CliffWalking|FrozenLake\w*|Taxi)-v\d+"
)
_TOYS_PER_WORKER = 16


@dataclass
class Offer:
    """One `--env` and the options bound to it, as typed. Only a worker acts on them."""

    name: str
    spec: str
    kwargs: list[str] = field(default_factory=list)
    wrappers: list[str] = field(default_factory=list)
    preset: str | None = None
    preset_options: list[str] = field(default_factory=list)
    isolate: bool = False
    native_vector: bool = False

    @classmethod
    def parse(cls, text: str) -> Offer:
        """From `[NAME=]SPEC`."""
        named = re.fullmatch(r"([\w./-]+)=(.*)", text)
        name, spec = named.groups() if named else (text.rpartition(":")[2], text)
        if not name or not spec:
            raise ValueError(f"expected [NAME=]SPEC, such as CartPole-v1, but got {text!r}")
        return cls(name, spec)

    def default_workers(self, num_envs: int, cpus: int) -> int:
        if _TOYS.fullmatch(self.spec) and not self.wrappers:
            return min(cpus, max(num_envs // _TOYS_PER_WORKER, 1))
        return cpus


@dataclass(frozen=True)
class Plan:
    """One worker's job."""

    offer: Offer
    max_message: int
    first_env: int = 0
    num_envs: int = 1
    autoreset: int | None = None  # A `Vector.Autoreset`, or None for a single environment.
    render_mode: str | None = None
    may_not_render: bool = False  # The mode is for watchers, and the client asked for none.
    allow_calls: bool = True
    max_memory: int | None = None
    timed: bool = False

    def command_line(self, descriptors: list[int]) -> list[str]:
        plan = json.dumps(dataclasses.asdict(self))
        return [*python_running("envserver.worker"), plan, *map(str, descriptors)]

    @classmethod
    def from_json(cls, text: str) -> Plan:
        fields = json.loads(text)
        return cls(**fields | {"offer": Offer(**fields["offer"])})


def parse_pairs(pairs: list[str]) -> dict[str, Any]:
    """`K=V` strings as a dict. V is a Python literal, or JSON, or else a string."""
    parsed = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key.strip().isidentifier():
            raise ValueError(f"expected K=V, such as g=9.81, but got {pair!r}")
        parsed[key.strip()] = _parse_value(text.strip())
    return parsed


def _parse_value(text: str) -> Any:
    for parse in (ast.literal_eval, json.loads):
        try:
            return parse(text)
        except (SyntaxError, TypeError, ValueError):
            continue
    return text
