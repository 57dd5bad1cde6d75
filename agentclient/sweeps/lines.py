"""From runs to a chart's lines: one for each setting, with the value that its legend gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agentclient.sweeps.labels import label_settings, setting_key
from agentclient.sweeps.results import Results
from agentclient.sweeps.run_files import Numbers

RETURN, LENGTH, INFO = "return", "length", "info:"  # The curves. An info's key follows the last.

_POINTS = 500
_ABREAST = 0.9  # Of the furthest run's steps. Only those this far count, if none has finished.


class Reading(NamedTuple):
    """Over the runs that count. NaN stands for no value."""

    mean: Numbers
    lowest: Numbers
    highest: Numbers


@dataclass(frozen=True)
class Line:
    label: str
    names: list[str]  # Of all its runs.
    count: int  # Of those that its mean is over.
    curve: Reading  # At the comparison's steps.
    end: Reading  # At its own last step. For finished runs, that is over their own scores.
    left_out: list[Numbers]  # The curves of the runs that do not count.
    remark: str  # Why runs do not count, or why the end is not final.


class Comparison(NamedTuple):
    steps: Numbers
    lines: list[Line]


class _Curve(NamedTuple):
    run: Results
    steps: Numbers
    values: Numbers

    def at(self, steps: Numbers, last: float) -> Numbers:
        """A running mean stays as it is after the last episode, so it is held until `last`."""
        values = np.interp(steps, self.steps, self.values, left=np.nan)
        return np.where(steps <= last, values, np.nan)

    @property
    def reach(self) -> float:
        return float(self.steps[-1]) if self.run.state == "damaged" else self.run.steps


class _Group(NamedTuple):
    runs: list[Results]
    counted: list[_Curve]
    left_out: list[_Curve]
    last: float


def compare(
    runs: Sequence[Results],
    curve: str = RETURN,
    seeds_apart: bool = False,
    first: int | None = None,
    last: int | None = None,
) -> Comparison:
    """The lines are in the order of the runs. `first` and `last` limit the steps that are drawn."""
    by_key: dict[str, list[Results]] = {}
    for run in runs:
        by_key.setdefault(run.name if seeds_apart else setting_key(run), []).append(run)
    leaders = [each[0] for each in by_key.values()]
    by_name = seeds_apart or len(runs) == 1
    labels = [run.name for run in leaders] if by_name else label_settings(leaders)
    groups = [_group(each, curve) for each in by_key.values()]
    steps = _grid(groups, first or 0, last)
    return Comparison(steps, [_line(*each, steps) for each in zip(labels, groups, strict=True)])


def _curve_of(run: Results, curve: str) -> _Curve:
    curves = run.curves
    named = {RETURN: curves.returns, LENGTH: curves.lengths}
    named |= {INFO + key: each for key, each in curves.infos.items()}
    values = np.array(named.get(curve, []), np.float64)
    known = np.isfinite(values)
    return _Curve(run, np.array(curves.steps[: len(values)])[known], values[known])


def _group(runs: list[Results], curve: str) -> _Group:
    """A run that is behind would pull the mean down, and make it jump where it ends."""
    curves = [each for run in runs if len((each := _curve_of(run, curve)).steps)]
    if counted := [each for each in curves if each.run.state == "finished"]:
        last = max(each.reach for each in counted)
    else:
        furthest = max((each.reach for each in curves), default=0)
        counted = [each for each in curves if each.reach >= _ABREAST * furthest]
        last = min((each.reach for each in counted), default=0)
        last = max([last, *(float(each.steps[0]) for each in counted)])
    names = {each.run.name for each in counted}
    return _Group(runs, counted, [each for each in curves if each.run.name not in names], last)


def _grid(groups: list[_Group], first: int, last: int | None) -> Numbers:
    """Evenly spaced whole steps, and both ends of every line, so that the shortest shows too."""
    ends = [each.reach for group in groups for each in group.left_out]
    for group in groups:
        if group.counted:
            ends += [max(each.steps[0] for each in group.counted), group.last]
    if not ends:
        return np.empty(0)
    stop = max(first + 1, *ends) if last is None else last
    inside = [step for step in ends if first <= step <= stop]
    return np.unique([*np.linspace(first, stop, _POINTS + 1).round(), *inside])


def _line(label: str, group: _Group, steps: Numbers) -> Line:
    def reading(at: Numbers) -> Reading:
        rows = np.array([each.at(at, group.last) for each in group.counted] or [at * np.nan])
        return Reading(rows.mean(0), rows.min(0), rows.max(0))

    return Line(
        label=label,
        names=[run.name for run in group.runs],
        count=len(group.counted),
        curve=reading(steps),
        end=reading(np.array([group.last], np.float64)),
        left_out=[each.at(steps, each.reach) for each in group.left_out],
        remark=_remark(group),
    )


def _remark(group: _Group) -> str:
    counted = {each.run.name: each.run.state for each in group.counted}
    remarks = []
    if states := sorted({*counted.values()} - {"finished"}):
        remarks.append(f"{' or '.join(states)}, at step {group.last:,.0f}")
    reasons = [
        "without values" if run.state == "finished" else run.state
        for run in group.runs
        if counted and run.name not in counted
    ]
    if reasons:
        counts = [f"{reasons.count(reason)} {reason}" for reason in sorted({*reasons})]
        remarks.append(f"left out: {', '.join(counts)}")
    return "; ".join(remarks)
