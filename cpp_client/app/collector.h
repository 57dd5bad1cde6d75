// Lets an agent act in a vector of environments, in lock-step, first-ready or in the workers.
#pragma once

#include <vector>

#include "agent/agent.h"
#include "agentclient/vector_env.h"
#include "infos.h"
#include "vector_masks.h"

namespace app {

class Collector {
 public:
  Collector(agentclient::VectorEnv& envs, agent::Agent& agent, std::int64_t seed,
            std::int64_t steps);

  // Gathers what the agent's algorithm needs for one update, and returns the episodes that ended.
  std::vector<Episode> collect();

  // Drops what was gathered, gives up the episodes under way, and starts others.
  void restart();

  std::int64_t steps;
  bool rolls_out = false;  // Whether the workers act, where they can.

 private:
  Collector(agentclient::VectorEnv& envs, agent::Agent& agent, const agentclient::Step& reset,
            std::int64_t steps);

  void start(const agentclient::Step& reset);
  void steps_each(std::int64_t count);
  void roll_out(const agentclient::Value& network, std::int64_t count);
  void first_ready(std::int64_t total);
  void episodes(std::int64_t limit);

  void send(const std::vector<int>& envs);
  agentclient::Step receive(int at_least);
  agentclient::Columns act(const std::vector<int>& envs);
  // Returns the environments whose episodes go on.
  std::vector<int> note(const agentclient::Step& step);

  agentclient::VectorEnv& envs_;
  agent::Agent& agent_;
  std::vector<agentclient::Leaf> leaves_;
  bool resets_later_;
  std::vector<int> all_;
  std::vector<bool> resetting_;
  int awaited_ = 0;
  std::vector<Episode> running_, ended_;
  VectorMasks masks_;
  InfoReader info_reader_;
};

}  // namespace app
