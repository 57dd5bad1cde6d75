#!/usr/bin/env bash
# Trains on three servers that mpirun starts on this machine. Arguments go to the learner.
# For other hosts, see docs/scaling.md.
set -euo pipefail

announced=$(mktemp -d)
mpirun -n 3 --oversubscribe --bind-to none \
  envserver --env CartPole-v1 --port 0 --cpus 1 --announce "$announced" &
trap 'kill $!; wait; rm -r "$announced"' EXIT

"${LEARNER:-agentclient}" train --server "@$announced" --servers 3 "$@"
