"""episodes.csv: a row for each episode that training has completed."""

from __future__ import annotations

import csv
import io
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from agentclient.errors import RunError
from agentclient.learn.collecting.episodes import Episode

# The cells hold numbers only, so that no text of an environment's can reach a spreadsheet.
COLUMNS = ["step", "env", "return", "length"]


def header(columns: Sequence[str], info_keys: Sequence[str]) -> list[str]:
    return [*columns, *(f"info.{key}" if key in columns else key for key in info_keys)]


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
                return [_episode(row, info_columns) for row in itertools.islice(rows, limit)]
            except KeyError as error:
                raise RunError(f"{path} is damaged: it has no column {error}") from None
            except (TypeError, ValueError, csv.Error):
                raise RunError(f"{path} is damaged: line {rows.line_num} is no episode") from None
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from None


def _episode(row: dict[str, str], info_columns: list[str]) -> Episode:
    info = tuple(None if row[key] == "" else float(row[key]) for key in info_columns)
    return Episode(
        int(row["step"]), int(row["env"]), float(row["return"]), int(row["length"]), info
    )
