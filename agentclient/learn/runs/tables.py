"""episodes.csv and evaluations.csv: a row for each episode of training, and each evaluation."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from agentclient.errors import RunError
from agentclient.learn.collecting.episodes import Episode

# The cells hold numbers only, so that no text of an environment's can reach a spreadsheet.
COLUMNS = ["step", "env", "return", "length"]
SCORES = ["mean_return", "std_return", "min_return", "max_return"]


def header(columns: Sequence[str], info_keys: Sequence[str]) -> list[str]:
    return [*columns, *(f"info.{key}" if key in columns else _as_text(key) for key in info_keys)]


def _as_text(name: str) -> str:
    """A spreadsheet may start a cell after a semicolon or a space, and run a formula there."""
    return re.sub(r"(?<=[; ])(?=[=+@-])", "'", name)


def format_rows(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def format_episodes(episodes: Iterable[Episode]) -> bytes:
    return format_rows((*each[:-1], *each.info) for each in episodes)


def read_file(path: Path, info_keys: Sequence[str] = (), limit: int | None = None) -> list[Episode]:
    """A last line without its end is left out: its writer is busy with it, or was killed."""
    info_columns = header(COLUMNS, info_keys)[len(COLUMNS) :]
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            rows = csv.DictReader(line for line in file if line.endswith("\n"))
            try:
                rows.fieldnames = [*map(_as_text, rows.fieldnames or ())]
                episodes = [_episode(row, info_columns) for row in itertools.islice(rows, limit)]
            except KeyError as error:
                raise RunError(f"{path} is damaged: it has no column {error}") from None
            except (TypeError, ValueError, csv.Error):
                raise RunError(f"{path} is damaged: line {rows.line_num} is no episode") from None
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from None
    if limit is not None and (added := {*rows.fieldnames} - {*COLUMNS, *info_columns}):
        raise RunError(f"{path} has a column {min(added)!r}, which a resumed run would lose")
    return episodes


def read_evaluations(path: Path, info_keys: Sequence[str]) -> list[list[str]]:
    """Each row's cells, as they are. It refuses a file of which it does not understand all."""
    expected = header(["step", *SCORES], info_keys)
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            names, *rows = [row for row in csv.reader(file) if any(row)] or [[]]
    except (OSError, csv.Error) as error:
        raise RunError(f"cannot read {path}: {error}") from None
    if [*map(_as_text, names)] != expected:
        raise RunError(f"{path} is damaged: its first line is not {','.join(expected)}")
    for number, row in enumerate(rows, 2):
        try:
            _ = int(row[0]), [float(cell or 0) for cell, _ in zip(row, expected, strict=True)]
        except ValueError:
            raise RunError(f"{path} is damaged: row {number} is no evaluation") from None
    return rows


def _episode(row: dict[str, str], info_columns: list[str]) -> Episode:
    info = tuple(None if row[key] == "" else float(row[key]) for key in info_columns)
    return Episode(
        int(row["step"]), int(row["env"]), float(row["return"]), int(row["length"]), info
    )
