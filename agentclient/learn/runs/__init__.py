"""A run directory's files: how each is written, checked and read back."""
