"""What the benchmarks share: timing, servers, and environments that exist to be timed."""
