"""The learners' error, which a worker that acts for them raises too."""


class RunError(ValueError):
    """The settings, the environment's spaces, a policy or a run directory cannot be used."""
