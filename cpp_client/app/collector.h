// Lets an agent act in a vector of environments, in lock-step or first-ready.
#pragma once

#include <atomic>
#include <exception>
#include <vector>

#include "agent/agent.h"
#include "agentclient/vector_env.h"

namespace app {

struct Episode {
  std::int64_t step;  // The run's transitions when it ended.
  int env;
  double total_reward;
  std::int64_t length;
};

// Set by Ctrl-C. Collecting then throws Interrupted, so an update is never cut in two.
inline std::atomic<bool> stop_requested;
struct Interrupted : std::exception {};

class Collector {
 public:
  Collector(agentclient::VectorEnv& envs, agent::Agent& agent, std::int64_t seed,
            std::int64_t steps);

  // Gathers what the agent's algorithm needs for one update, and returns the episodes that ended.
  std::vector<Episode> collect();

  std::int64_t steps;

 private:
  void steps_each(std::int64_t count);
  void first_ready(std::int64_t total);
  void episodes(std::int64_t limit);

  agentclient::Columns act(const std::vector<int>& envs);
  // Returns the environments whose episodes go on.
  std::vector<int> note(const agentclient::Step& step);

  agentclient::VectorEnv& envs_;
  agent::Agent& agent_;
  std::vector<agentclient::Leaf> leaves_;
  bool resets_later_;
  std::vector<int> all_;
  std::vector<bool> resetting_;
  std::vector<Episode> running_, ended_;
};

}  // namespace app
