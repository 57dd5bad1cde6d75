"""A comparison of runs, as the page asks for it and draws it."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from agentclient import RunError
from agentclient.sweeps.lines import Reading, compare
from agentclient.sweeps.run_files import Numbers
from envviewer.runs import Runs


def chart(runs: Runs, request: Any) -> dict[str, Any]:
    """Raises ValueError for a request that the page does not make."""
    match request:
        case {
            "runs": list(names),
            "curve": str(curve),
            "seedsApart": bool(seeds_apart),
            "from": int() | None as first,
            "to": int() | None as last,
        } if all(0 <= (step or 0) < 2**63 for step in (first, last)):
            found = []
            for name in dict.fromkeys(map(str, names)):
                with contextlib.suppress(RunError):  # It has just gone.
                    found.append(runs.results(name))
            steps, lines = compare(found, curve, seeds_apart, first, last)
        case _:
            raise ValueError("expected runs, a curve, seedsApart, from and to")
    return {
        "steps": steps.tolist(),
        "lines": [
            {
                "label": line.label,
                "names": line.names,
                "count": line.count,
                "curve": _reading(line.curve),
                "end": _reading(line.end),
                "leftOut": [_values(each) for each in line.left_out],
                "remark": line.remark,
            }
            for line in lines
        ],
    }


def _reading(reading: Reading) -> dict[str, list[float | None]]:
    return {name: _values(each) for name, each in reading._asdict().items()}


def _values(numbers: Numbers) -> list[float | None]:
    """JSON has no NaN."""
    return [None if math.isnan(each) else each for each in numbers.tolist()]
