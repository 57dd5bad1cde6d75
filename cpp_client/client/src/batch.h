// A vector's latest results, gathered from its workers' frames, and its actions dealt to them.
#pragma once

#include <span>
#include <vector>

#include "agentclient/vector_env.h"
#include "session.h"

namespace agentclient {

class Batch {
 public:
  Batch(const Space& observation_space, int num_envs);

  // Takes in the worker's result frame, which holds results for `envs`.
  void gather(const Worker& worker, std::span<const int> envs, const pb::Result& result);
  // Hands over the results of `envs`. Their observations stay, for `observation_of`.
  Step take(std::vector<int> envs);
  Value observation_of(int env) const;
  bool has_ended(int env) const { return rows_[env].terminated || rows_[env].truncated; }

 private:
  struct Row {
    double reward = 0;
    bool terminated = false, truncated = false;
    Value info;
    std::optional<Step::Final> final;
    std::vector<Value> variable;  // By leaf, for those of variable size.
  };

  Value join(const Space& space, int env, std::size_t& leaf) const;

  Space space_;
  std::vector<std::optional<Array>> columns_;
  std::vector<Row> rows_;
};

// One worker's share of a step, kept apart until the worker is free.
struct Order {
  std::vector<int> envs;
  pb::Command command;
  std::vector<std::vector<std::byte>> slots;  // By leaf: what goes into the action frame.

  void write_frame(const Worker& worker) const;
};

// Throws RefusedError unless there is a column for each leaf, with `count` rows.
void check_actions(const std::vector<Leaf>& leaves, const Columns& actions, std::size_t count);

// The order for the rows of `actions` at `positions`, which are for those `envs`.
Order make_order(const Worker& worker, const std::vector<Leaf>& leaves, const Columns& actions,
                 const std::vector<int>& envs, const std::vector<std::size_t>& positions);

}  // namespace agentclient
