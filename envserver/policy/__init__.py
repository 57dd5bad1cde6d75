"""Acting in NumPy, for the learner and the worker alike. It needs no torch."""
