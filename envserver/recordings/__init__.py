"""Recordings: a worker's journal, one environment's excerpt from it, and the file of that.

Nothing here imports Gymnasium, because the host reads the journal of a worker that has died.
"""
