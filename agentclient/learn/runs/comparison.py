"""The pictures of `agentclient plot`. Several runs get the lines and the legend of the viewer."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

from agentclient.errors import RunError
from agentclient.learn.collecting.episodes import WINDOW
from agentclient.learn.runs import directory
from agentclient.learn.runs.config import read_config
from agentclient.learn.runs.curves import draw_curve, make_panels, save_figure
from agentclient.sweeps.lines import INFO, RETURN, Line, compare
from agentclient.sweeps.results import Results, read_results
from envserver.text.escaping import one_line

log = logging.getLogger("agentclient")


def draw_run(path: Path, run_dir: Path) -> None:
    config = run_dir / directory.CONFIG  # The episodes alone are enough to draw.
    info_keys = read_config(config).settings.get("log_info", []) if config.is_file() else []
    episodes = directory.read_episodes(run_dir, info_keys)
    path.parent.mkdir(parents=True, exist_ok=True)
    draw_curve(path, run_dir.resolve().name, episodes, info_keys)


def draw_comparison(path: Path, run_dirs: Sequence[Path]) -> list[str]:
    """Return the legend's entries."""
    runs = [_read(each) for each in run_dirs]
    if not any(run.curves.steps for run in runs):
        raise RunError("no episode has ended in any of these runs, so there is nothing to draw")
    info_keys = list(dict.fromkeys(key for run in runs for key in run.curves.infos))
    figure, panels = make_panels(info_keys)
    comparisons = [compare(runs, each) for each in [RETURN, *(INFO + key for key in info_keys)]]
    for axes, (steps, lines) in zip(panels, comparisons, strict=True):
        for number, line in enumerate(lines):
            color, (mean, lowest, highest) = f"C{number % 10}", line.curve
            axes.plot(steps, mean, label=_entry(line).replace("$", r"\$"), color=color)
            axes.fill_between(steps, lowest, highest, alpha=0.2, linewidth=0, color=color)
            for values in line.left_out:
                axes.plot(steps, values, "--", linewidth=0.8, color=color)
    panels[0].set_title(f"mean of the last {WINDOW} episodes, from the lowest run to the highest")
    panels[0].legend(loc="best", fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    save_figure(figure, path)
    return [_entry(line) for line in comparisons[0].lines]


def _read(run_dir: Path) -> Results:
    if not run_dir.is_dir():
        raise RunError(f"{run_dir} is not a run directory")
    run = read_results(str(run_dir), run_dir)
    if run.problem:
        log.warning("%s: %s", one_line(run.name), run.problem)
    return run


def _entry(line: Line) -> str:
    mean, lowest, highest = (_number(each.item()) for each in line.end)
    notes = [f"{line.count} runs, {lowest} to {highest}"] if line.count > 1 else []
    notes += [line.remark] if line.remark else []
    entry = f"{one_line(line.label)}: {mean if line.count else 'no episodes'}"
    return f"{entry} ({'; '.join(notes)})" if notes else entry


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
