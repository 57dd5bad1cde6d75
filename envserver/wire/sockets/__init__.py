"""How steps travel between machines: as packets, on the step socket or in gRPC messages."""
