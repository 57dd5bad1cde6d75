"""Comparing runs, for `agentclient plot` and the viewer alike. None of it needs torch."""
