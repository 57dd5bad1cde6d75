"""Spaces and Python values as bytes."""
