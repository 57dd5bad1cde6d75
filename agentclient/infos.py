"""Reads environments' infos: one out of a vector's batch, and the values that `log_info` names."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from envserver.text.escaping import one_line

log = logging.getLogger("agentclient")

# One episode's value for each key. None is for an info without a number there.
InfoValues = tuple[float | None, ...]


def info_of(infos: Mapping[Any, Any], at: int) -> dict[Any, Any]:
    """Row `at` of a vector's infos. A native vector may leave out the flags of who has a key."""
    info = {}
    for key, column in infos.items():
        is_flags = isinstance(key, str) and key.startswith("_") and key[1:] in infos
        if is_flags or (f"_{key}" in infos and not infos[f"_{key}"][at]):
            continue
        if isinstance(column, Mapping):
            info[key] = info_of(column, at)
        else:
            info[key] = column[at] if isinstance(column, list) or np.ndim(column) else column
    return info


class InfoReader:
    """Warns once for each key that it finds no number for."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys = keys
        self._warned: set[str] = set()

    def read(self, info: Mapping[Any, Any]) -> InfoValues:
        values = tuple(_number(_find(info, key)) for key in self.keys)
        for key, value in zip(self.keys, values, strict=True):
            if value is None and key not in self._warned:
                self._warned.add(key)
                log.warning(
                    "an episode ended without a number for %r in its info, whose keys are [%s]. "
                    "Such episodes are left out of its mean",
                    key,
                    one_line(", ".join(map(str, info))),
                )
        return values


def _find(info: Any, key: str) -> Any:
    """Dots lead into nested infos, unless the key is there as it is."""
    if not isinstance(info, Mapping):
        return None
    outer, dot, inner = key.partition(".")
    return info.get(key) if key in info or not dot else _find(info.get(outer), inner)


def _number(value: Any) -> float | None:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def info_means(keys: Sequence[str], episodes: Iterable[InfoValues]) -> dict[str, float | None]:
    """Each over the episodes that have it."""
    columns: list[list[float]] = [[] for _ in keys]
    for values in episodes if keys else ():
        for column, value in zip(columns, values, strict=True):
            if value is not None:
                column.append(value)
    return {key: mean_of(column) for key, column in zip(keys, columns, strict=True)}


def mean_of(values: Sequence[float]) -> float | None:
    """Their sum may be too large for a float."""
    if not values:
        return None
    total = sum(values)
    return total / len(values) if math.isfinite(total) else sum(v / len(values) for v in values)


def describe_means(means: Mapping[str, float | None]) -> list[str]:
    return [f"{key} {'-' if mean is None else f'{mean:.4g}'}" for key, mean in means.items()]
