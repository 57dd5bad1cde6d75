"""Reads a run's files. A damaged one raises a RunError of one short line."""

from __future__ import annotations

import csv
import io
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit
from numpy.typing import NDArray
from tomlkit.exceptions import ParseError, TOMLKitError

from agentclient.errors import RunError

ENV_NAME = "environment.name"

_LARGEST_SETTINGS = 2**16  # Bytes. tomlkit can take most of a second to parse as many.
_DEEPEST_SETTINGS = 8
_LONGEST_VALUE = 200
_MOST_SETTINGS = 500
_MOST_INFOS = 50
_NO_INFOS = ("step", "env", "return", "length")
_WINDOW = 100  # Episodes in a curve's running mean, as in a run's own curve.png.
_POINTS = 500
_LARGEST_NUMBER = 1e30  # Beyond it, sums and a chart's axes overflow.
_EMPTY_FIELD = re.compile(rb",(?=,|$)", re.MULTILINE)

Numbers = NDArray[np.float64]


def read_settings(path: Path) -> dict[str, str]:
    """Those of a config.toml, with dotted names. Each argument of the environment is one too."""
    try:
        table = tomlkit.parse(_read_small(path)).unwrap()
        arguments = _take_arguments(table)
        settings = _flatten(table, "", _DEEPEST_SETTINGS)
        for name, value in arguments.items():
            settings[f"environment.kwargs.{name}" if name in settings else name] = value
    except ParseError as error:
        raise RunError(f"{path.name} is damaged in line {error.line}") from None
    except RecursionError:
        raise RunError(f"{path.name} is nested too deeply") from None
    except RunError:
        raise
    except (TOMLKitError, ValueError):  # It gives a key twice, or is not UTF-8.
        raise RunError(f"{path.name} is damaged") from None
    if not 0 < len(settings) <= _MOST_SETTINGS:
        raise RunError(f"{path.name} {'has too many settings' if settings else 'is empty'}")
    if "environment.spec" not in settings:  # A learner writes it last, but for its options.
        raise RunError(f"{path.name} is cut short")
    if settings["environment.spec"] == settings.setdefault(ENV_NAME, settings["environment.spec"]):
        del settings["environment.spec"]
    return settings


def _take_arguments(table: dict[str, Any]) -> dict[str, str]:
    match table:
        case {"environment": {"kwargs": list(pairs)}}:
            del table["environment"]["kwargs"]
            split = (str(pair)[:_LONGEST_VALUE].partition("=") for pair in pairs)
            return {name.strip(): value.strip().strip("'\"") for name, _, value in split}
    return {}


def _read_small(path: Path) -> str:
    if path.stat().st_size > _LARGEST_SETTINGS:
        raise RunError(f"{path.name} is too large")
    return path.read_text(encoding="utf-8-sig")


def _flatten(table: dict[str, Any], prefix: str, depth: int) -> dict[str, str]:
    if not depth:
        raise RecursionError
    flat: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.", depth - 1)
        else:
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            flat[f"{prefix}{key}"[:_LONGEST_VALUE]] = text[:_LONGEST_VALUE]
    return flat


class Ending(NamedTuple):
    steps: int  # They go on past the last episode's end.
    is_planned: bool


def read_ending(path: Path) -> Ending:
    """That of a summary.json."""
    try:
        summary = json.loads(_read_small(path))
        steps, stopped_by = summary["steps"], summary["stopped_by"]
    except (LookupError, RecursionError, TypeError, ValueError):
        return Ending(0, False)
    is_count = type(steps) is int and steps < _LARGEST_NUMBER
    return Ending(steps if is_count else 0, stopped_by in ("steps", "threshold"))


@dataclass(frozen=True)
class Curves:
    """Running means at the same steps, with None where there is no value."""

    steps: list[float] = field(default_factory=list)
    returns: list[float | None] = field(default_factory=list)
    lengths: list[float | None] = field(default_factory=list)
    infos: dict[str, list[float | None]] = field(default_factory=dict)
    problem: str = ""  # The curves go as far as the file is sound.


def read_curves(path: Path) -> Curves:
    """Those of an episodes.csv."""
    data = path.read_bytes().replace(b"\r\n", b"\n")
    header, _, body = data.partition(b"\n")
    try:
        names = next(csv.reader([header[:10_000].decode("utf-8-sig", "replace")]), [])
    except csv.Error:
        names = []
    if not {"step", "return"} <= set(names):
        raise RunError(f"{path.name} {'lacks the columns step and return' if data else 'is empty'}")
    # A learner may be in the middle of the last line.
    rows, bad_line = _read_rows(body[: body.rfind(b"\n") + 1], len(names))
    rows[~(np.abs(rows) < _LARGEST_NUMBER)] = np.nan
    rows = rows[np.isfinite(rows[:, names.index("step")])]
    rows = rows[np.argsort(rows[:, names.index("step")], kind="stable")]
    columns = dict(zip(names, rows.T, strict=True))
    ends = _sample(columns["step"])
    infos = [name for name in columns if name not in _NO_INFOS][:_MOST_INFOS]
    return Curves(
        steps=columns["step"][ends - 1].tolist(),
        returns=_running_means(columns["return"], ends),
        lengths=_running_means(columns["length"], ends) if "length" in columns else [],
        infos={name[:_LONGEST_VALUE]: _running_means(columns[name], ends) for name in infos},
        problem=f"{path.name} is damaged in line {bad_line:,}" if bad_line else "",
    )


def _read_rows(body: bytes, width: int) -> tuple[Numbers, int | None]:
    """The rows before the first bad one, and that one's line in the file."""
    if (rows := _parse(body, width)) is not None:
        return rows, None
    lines = body.split(b"\n")
    sound, parts, size = 0, [np.empty((0, width))], len(lines)
    while size and sound < len(lines):  # Halve the stretch until it parses, and go on from there.
        if (rows := _parse(b"\n".join(lines[sound : sound + size]), width)) is None:
            size //= 2
        else:
            parts.append(rows)
            sound += size
    return np.concatenate(parts), sound + 2


def _parse(body: bytes, width: int) -> Numbers | None:
    if not body.strip():
        return np.empty((0, width))
    if b",," in body or b",\n" in body or body.endswith(b","):  # An episode may lack an info.
        body = _EMPTY_FIELD.sub(b",nan", body)
    try:
        text = io.StringIO(body.decode("ascii"))
        rows = np.loadtxt(text, delimiter=",", quotechar='"', comments=None, ndmin=2)
    except ValueError:
        return None
    return rows if rows.shape[1] == width else None


def _sample(steps: Numbers) -> NDArray[np.int64]:
    """How many episodes have ended at each point of a curve. A step has one point at most."""
    ends: NDArray[np.int64] = np.flatnonzero(np.diff(steps, append=np.inf)) + 1
    return ends.take(np.linspace(0, len(ends) - 1, min(_POINTS, len(ends))).round().astype(int))


def _running_means(values: Numbers, ends: NDArray[np.int64]) -> list[float | None]:
    if not len(ends):
        return []
    padded = np.concatenate([np.full(_WINDOW, np.nan), values])
    windows = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[ends]
    sums, counts = np.nansum(windows, 1).tolist(), np.isfinite(windows).sum(1).tolist()
    return [float(f"{s / n:.7g}") if n else None for s, n in zip(sums, counts, strict=True)]
