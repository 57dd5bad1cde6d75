"""What network the spaces call for. A policy's file holds this, and so needs no environment."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, TypeAdapter

from agentclient.learn.settings import Fraction, Hidden, Strict
from envserver.policy.spaces import Input, Output


def _read(kind: type[Input | Output], given: Any) -> Any:
    """Strictly, pydantic would take only an instance of a dataclass, and not a dict."""
    part = TypeAdapter(kind).validate_python(given) if type(given) is dict else given
    if isinstance(part, kind) and not all(0 < count < 2**63 for count in part.counts):
        raise ValueError("a count of choices is at least 1")
    return part


class Architecture(Strict):
    inputs: list[Annotated[Input, BeforeValidator(partial(_read, Input))]]
    output: Annotated[Output, BeforeValidator(partial(_read, Output))]
    hidden: Hidden
    activation: Literal["tanh", "relu"]
    dropout: Fraction
    critic: bool
    normalize_observations: bool
    action_mask: bool = False  # It was trained with masks, and needs them to act.
