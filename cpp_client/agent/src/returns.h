// Returns and advantages of trajectories laid end to end, as in
// agentclient/learn/algorithms/returns.py.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace agent {

struct Transition {
  int env = 0;
  std::int64_t at = 0, next_at = -1;  // Rows of the rollout's observations.
  std::int64_t action = 0;            // A row of its actions.
  double reward = 0;
  bool terminated = false, ended = false;
  bool cut = false;  // The next transition does not follow on from this one.
};

// G[t] = x[t] + γ G[t+1], with nothing carried across a cut.
inline std::vector<double> discounted_sums(std::vector<double> terms,
                                           std::span<const Transition> transitions, double gamma) {
  for (std::size_t t = terms.size(); t-- > 1;) {
    if (!transitions[t - 1].cut) terms[t - 1] += gamma * terms[t];
  }
  return terms;
}

// δ[t] = r[t] + γ V(s[t+1]) − V(s[t]) and A[t] = δ[t] + γ λ A[t+1]. `values` is by observation.
inline std::vector<double> advantages(std::vector<double> rewards, std::span<const float> values,
                                      std::span<const Transition> transitions, double gamma,
                                      double gae_lambda) {
  for (std::size_t t = 0; t < rewards.size(); ++t) {
    const Transition& step = transitions[t];
    rewards[t] += gamma * (step.terminated ? 0.0 : values[step.next_at]) - values[step.at];
  }
  return discounted_sums(std::move(rewards), transitions, gamma * gae_lambda);
}

}  // namespace agent
