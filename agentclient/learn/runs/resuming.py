"""Reads a run back, and holds its other files to its checkpoint."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentclient.errors import RunError
from agentclient.learn.collecting.episodes import Episode
from agentclient.learn.runs import directory, tables
from agentclient.learn.runs.config import Config, parse_config, read_text
from agentclient.learn.runs.storage import Stored, read_stored
from agentclient.learn.settings import Settings, validate

log = logging.getLogger("agentclient")

# A resumed run keeps every other setting.
_MAY_CHANGE = {"steps", "stop_at_threshold", "learning_rate", "device", "threads"}
_MAY_CHANGE |= {"checkpoint_seconds", "eval_every", "eval_episodes", "eval_deterministic"}

_NOT_IN_FORMAT_1 = {"action_mask", "log_info", "eval_every"}


def run_config(path: Path, checkpoint: Stored | None) -> Config:
    """The run's config.toml, or the checkpoint's copy if that file is missing or cut short."""
    file, copy = path / directory.CONFIG, checkpoint.about.config if checkpoint else None
    if copy is None and not file.is_file():
        raise RunError(f"{path} is not a run directory: it has no {directory.CONFIG}")
    text = read_text(file) if file.exists() else ""
    if copy is not None and copy.startswith(text) and text.rstrip() != copy.rstrip():
        log.warning("%s is missing or cut short, so using the checkpoint's copy of it", file)
        return parse_config(copy, file)
    config = parse_config(text, file)
    lacking = [key for key in Settings.model_fields if key not in config.settings]
    lacking = [key for key in lacking if key not in _NOT_IN_FORMAT_1]
    if lacking or config.source is None:
        what = lacking[0] if lacking else "[environment]"
        raise RunError(f"{file} is damaged: it has no {what}. {_remedy(copy)}")
    return config


def _remedy(copy: str | None) -> str:
    if copy is None:
        return "Restore it to go on"
    return "Restore it, or delete it to go on with the checkpoint's copy"


def config_to_resume(path: Path, checkpoint: Stored, chosen: dict[str, Any]) -> Config:
    """Refuses a change that a run cannot take, whether by `chosen` or by an edit of the file."""
    config = run_config(path, checkpoint)
    where = str(config.path)
    settings = validate(Settings, config.settings, where)
    if (copy := checkpoint.about.config) is not None:
        saved = parse_config(copy, checkpoint.path)
        before = validate(Settings, saved.settings, where)
        if key := _forbidden_change(before, settings):
            raise RunError(
                f"{where} has {key} = {getattr(settings, key)!r}, but the run was trained with "
                f"{getattr(before, key)!r}. {_remedy(copy)}"
            )
        if not config.has_environment_of(saved):
            raise RunError(
                f"{where} has another [environment] than the run was trained in. {_remedy(copy)}"
            )
    if key := _forbidden_change(settings, validate(Settings, config.settings | chosen, where)):
        raise RunError(f"a resumed run keeps its {key}, which is {getattr(settings, key)!r}")
    return config._replace(settings=settings.model_dump())


def _forbidden_change(before: Settings, after: Settings) -> str | None:
    kept = (key for key in Settings.model_fields if key not in _MAY_CHANGE)
    return next((key for key in kept if getattr(before, key) != getattr(after, key)), None)


def episodes_to_resume(path: Path, checkpoint: Stored, info_keys: Sequence[str]) -> list[Episode]:
    """Those up to the checkpoint."""
    file, counters = path / directory.EPISODES, checkpoint.counters()
    if not file.exists():
        if counters.episodes:
            log.warning("there is no %s, so going on without the earlier episodes", file)
        return []
    remedy = "Restore it, or delete it to go on without the earlier episodes"
    try:
        episodes = directory.read_episodes(path, info_keys, counters.episodes)
    except RunError as error:
        raise RunError(f"{error}. {remedy}") from None
    if len(episodes) < counters.episodes:
        raise RunError(
            f"{file} is damaged: it has {len(episodes)} of the checkpoint's {counters.episodes} "
            f"episodes. {remedy}"
        )
    if episodes and episodes[-1].step > counters.steps:  # Format 1 has no checksum for counters.
        raise RunError(
            f"{checkpoint.path} or {file} is damaged: the checkpoint is at step {counters.steps}, "
            f"but its last episode ended at step {episodes[-1].step}"
        )
    return episodes


def evaluations_to_resume(path: Path, steps: int, info_keys: Sequence[str]) -> list[list[str]]:
    """Those up to the checkpoint."""
    file = path / directory.EVALUATIONS
    try:
        rows = tables.read_evaluations(file, info_keys) if file.exists() else []
    except RunError as error:
        raise RunError(
            f"{error}. Restore it, or delete it to go on without the earlier evaluations"
        ) from None
    return [row for row in rows if int(row[0]) <= steps]


def has_ended(path: Path, checkpoint: Stored) -> bool:
    """Whether the learner that saved the checkpoint also wrote all that a finished run has."""
    try:
        summary = json.loads((path / directory.SUMMARY).read_bytes())
        return (
            summary["steps"] == checkpoint.counters().steps
            and summary["stopped_by"] not in ("error", "interrupt")
            and not directory.is_behind(read_stored(path / directory.POLICY), checkpoint)
        )
    except (OSError, LookupError, TypeError, ValueError):
        return False
