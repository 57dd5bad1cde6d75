"""An evaluation as a run and its commands tell of it."""

from __future__ import annotations

import math
from typing import Any

from agentclient.evaluating.results import Evaluation
from agentclient.infos import describe_means, mean_of


def summarize(result: Evaluation) -> dict[str, Any]:
    """The "evaluation" of summary.json."""
    failed = [{"seed": seed, "cause": error.cause} for seed, error in result.failures]
    return {
        "episodes": len(returns := result.returns),
        "mean_return": float(returns.mean()),
        "std_return": float(returns.std()),
        "min_return": float(returns.min()),
        "max_return": float(returns.max()),
        "info": {
            key: mean_of([each for each in values.tolist() if not math.isnan(each)])
            for key, values in result.infos.items()
        },
        **({"failed": failed} if failed else {}),
    }


def describe_evaluation(result: dict[str, Any]) -> str:
    returns = (
        "mean return {mean_return:.1f} ± {std_return:.1f} over {episodes} episodes "
        "(min {min_return:.1f}, max {max_return:.1f})".format(**result)
    )
    seeds = " ".join(str(each["seed"]) for each in result.get("failed", ()))
    failures = [f"failed seeds {seeds}"] if seeds else []
    return ", ".join([returns, *describe_means(result["info"]), *failures])
