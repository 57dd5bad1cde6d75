"""Serves many sessions on one gRPC stream, in one thread, for `agentclient.aio`."""
