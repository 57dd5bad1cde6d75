"""What servers offer with --policy."""

import numpy as np


def linear(weights):
    def act(observations, generator):
        noise = 0 if generator is None else generator.normal(size=len(observations))
        return (observations @ weights["w"] + noise > 0).astype(np.int64)

    return act


def constant(weights):
    """It gives one of these after another, and then fails."""
    remaining = [*weights]
    return lambda observations: remaining.pop(0)
