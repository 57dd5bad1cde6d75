"""A training from beginning to end: the loop, its evaluations and its progress."""
