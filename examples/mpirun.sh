#!/usr/bin/env bash
# Trains on three servers that mpirun starts on this machine. Arguments go to the learner.
# ENV_SPEC chooses the environment, and LEARNER the command. For other hosts, see docs/scaling.md.
set -euo pipefail
set -m  # Ctrl-C then reaches only this script, which stops the learner before its servers.

announced=$(mktemp -d)
mpirun -n 3 --oversubscribe --bind-to none \
  envserver --env "${ENV_SPEC:-CartPole-v1}" --port 0 --cpus 1 --announce "$announced" < /dev/null &
servers=$!
trap 'kill $servers 2> /dev/null || true; wait; rm -r "$announced"' EXIT

"${LEARNER:-agentclient}" train --server "@$announced" --servers 3 "$@" &
learner=$!
trap 'kill $learner 2> /dev/null || true' INT TERM HUP
wait $learner || wait $learner  # A signal ends the first wait. The second is for the checkpoint.
