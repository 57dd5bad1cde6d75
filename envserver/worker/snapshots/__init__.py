"""Copies of a worker, made by forking it."""
