"""A process that outlives its host by a moment, to end the families of all its workers."""

import sys


def main() -> None:
    """Read `+pid` and `-pid` lines, until an empty one or the host's death."""
    groups: set[int] = set()
    while line := sys.stdin.readline().strip():
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))

    from envserver.host.families import end_families  # Not before, while workers are starting.

    end_families(groups, sys.argv[1:], set())
