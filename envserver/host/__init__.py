"""Runs a session's workers. It needs no network, and imports neither gRPC nor Gymnasium."""
