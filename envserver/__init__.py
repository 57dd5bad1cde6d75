"""The server. Its public interface is the `envserver` command and the gRPC protocol."""
