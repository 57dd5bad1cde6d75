"""Several runs in one picture, with the seeds of one setting as a mean and a band."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentclient.errors import RunError
from agentclient.learn.collecting.episodes import WINDOW, Episode
from agentclient.learn.runs import directory
from agentclient.learn.runs.config import read_config
from agentclient.learn.runs.curves import make_panels, running_mean, save_figure, series
from agentclient.learn.settings import Settings, validate
from agentclient.servers.launching import source_flags
from envserver.text.escaping import one_line

# Runs that differ only in these are samples of one setting.
_INCIDENTAL = {"seed", "device", "threads", "checkpoint_seconds", "log_info"}
_INCIDENTAL |= {"eval_every", "eval_episodes", "eval_deterministic"}

_POINTS = 400
_MOST_IN_A_LABEL = 3


class Curve(NamedTuple):
    path: Path
    setting: dict[str, Any]
    info_keys: list[str]
    episodes: list[Episode]


class Band(NamedTuple):
    steps: NDArray[np.float64]
    mean: NDArray[np.float64]
    std: NDArray[np.float64]


def read_curve(path: Path) -> Curve:
    if not (path / directory.CONFIG).is_file():  # The episodes alone are enough to draw.
        return Curve(path, {"env": path.resolve().name}, [], directory.read_episodes(path))
    config = read_config(path / directory.CONFIG)
    settings = validate(Settings, config.settings, str(config.path))
    env = shlex.join(source_flags(config.source)).removeprefix("--env=") if config.source else ""
    setting = {"env": env} | settings.model_dump(exclude=_INCIDENTAL)
    return Curve(path, setting, settings.log_info, directory.read_episodes(path, settings.log_info))


def group_curves(curves: Sequence[Curve]) -> dict[str, list[Curve]]:
    """By a label that gives the settings in which the groups differ."""
    groups: dict[str, list[Curve]] = {}
    for curve in curves:
        groups.setdefault(repr(curve.setting), []).append(curve)
    keys = dict.fromkeys(key for curve in curves for key in curve.setting)
    differing = [k for k in keys if len({repr(each.setting.get(k)) for each in curves}) > 1]
    labelled = {}
    for group in groups.values():
        setting = group[0].setting
        shown = [key for key in differing or ["env", "algo"] if key in setting]
        words = [str(setting[k]) if k in ("env", "algo") else f"{k} {setting[k]}" for k in shown]
        if len(words) > _MOST_IN_A_LABEL:
            words[_MOST_IN_A_LABEL - 1 :] = [f"as in {group[0].path}"]
        runs = f" ({len(group)} runs)" if len(group) > 1 else ""
        labelled[one_line(", ".join(words)) + runs] = group
    return labelled


def band_of(runs: list[tuple[list[int], list[float]]]) -> Band | None:
    """Of the runs' running means, over the steps that all of them cover."""
    if not (runs := [each for each in runs if each[0]]):
        return None
    first, last = max(steps[0] for steps, _ in runs), min(steps[-1] for steps, _ in runs)
    grid = np.linspace(min(first, last), last, _POINTS)
    means = np.array([np.interp(grid, steps, running_mean(values)) for steps, values in runs])
    return Band(grid, means.mean(0), means.std(0))


def draw_comparison(path: Path, curves: Sequence[Curve]) -> list[str]:
    """Return the labels."""
    if not any(curve.episodes for curve in curves):
        raise RunError("no episode has ended in any of these runs, so there is nothing to draw")
    info_keys = list(dict.fromkeys(key for curve in curves for key in curve.info_keys))
    figure, panels = make_panels(info_keys)
    groups = group_curves(curves)
    for number, (label, group) in enumerate(groups.items()):
        style = {"color": f"C{number % 10}"}
        for axes, key in zip(panels, [None, *info_keys], strict=True):
            runs = [
                series(each.episodes, None if key is None else each.info_keys.index(key))
                for each in group
                if key is None or key in each.info_keys
            ]
            if band := band_of(runs):
                axes.plot(band.steps, band.mean, label=label.replace("$", r"\$"), **style)
                low, high = band.mean - band.std, band.mean + band.std
                axes.fill_between(band.steps, low, high, alpha=0.2, linewidth=0, **style)
    panels[0].set_title(f"mean of the last {WINDOW} episodes, ± one standard deviation over runs")
    panels[0].legend(loc="best")
    save_figure(figure, path)
    return list(groups)
