"""A drop-in vector's own host, which runs in the user's program and needs no gRPC."""
