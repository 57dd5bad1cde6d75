"""Acting in a vector of environments, and what comes of it: rollouts and episodes."""
