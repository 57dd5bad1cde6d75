"""What a program hands to the workers of a server that it launches, in a file that they inherit."""

from __future__ import annotations

import base64
import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from envserver.wire.encoding import objects


@dataclass(frozen=True)
class Program:
    """Its values are pickled one by one, so that a worker loads only those that it needs."""

    path: list[str] = field(default_factory=list)  # For `sys.path`.
    registry: list[str] = field(default_factory=list)  # Gymnasium's specs.
    # What the offer's spec stands for: one factory for all environments, or one for each.
    factories: list[str] = field(default_factory=list)
    wrappers: dict[str, str] = field(default_factory=dict)  # By position among the offer's.
    kwargs: dict[str, str] = field(default_factory=dict)  # Those that are no Python literals.
    policies: dict[str, str] = field(default_factory=dict)  # By name.

    def to_bytes(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Program:
        return cls(**json.loads(data))


def freeze(value: Any) -> str:
    return base64.b64encode(objects.dumps(value)).decode()


def thaw(text: str) -> Any:
    return objects.loads(base64.b64decode(text))
