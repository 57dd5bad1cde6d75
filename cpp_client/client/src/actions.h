// A vector's actions, checked and divided among its workers.
#pragma once

#include <span>
#include <vector>

#include "agentclient/vector_env.h"
#include "session.h"

namespace agentclient {

// Some of one worker's environments, ascending, and their positions in the caller's list.
struct Share {
  Worker* worker;
  std::vector<int> envs;
  std::vector<std::size_t> positions;

  // As the worker numbers them. None means all.
  std::vector<std::uint32_t> rows() const;
};

std::vector<Share> divide(std::span<Worker> workers, const std::vector<int>& envs);

// Throws RefusedError unless there is a column for each leaf, with `count` rows.
void check_actions(const std::vector<Leaf>& leaves, const Columns& actions, std::size_t count);

// Writes the share's actions into their rows, and returns a side message with what has no place.
std::string put_actions(const Share& share, const std::vector<Leaf>& leaves,
                        const Columns& actions);

}  // namespace agentclient
