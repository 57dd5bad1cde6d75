// What the two algorithms share: the optimiser, its schedule, and the normalisers' upkeep.
#pragma once

#include "policy.h"
#include "rollout.h"

namespace agent {

class Learner {
 public:
  Learner(Policy& policy, const Settings& settings, at::Generator& generator);

  Update learn(const Rollout& rollout, double remaining);

  // By the names in a checkpoint.
  std::map<std::string, Tensor> adam_state;

 private:
  Update reinforce(const Rollout& rollout, const std::vector<Transition>& transitions);
  Update ppo(const Rollout& rollout, const std::vector<Transition>& transitions, double remaining);

  std::vector<double> rewards(std::span<const Transition> transitions) const;
  std::vector<double> normalized(std::vector<double> rewards,
                                 std::span<const Transition> transitions);
  void step();  // Of Adam, by the policy's gradient, which it clears.
  Tensor tensor(const std::vector<double>& values) const;

  Policy& policy_;
  const Settings& settings_;
  at::Generator& generator_;
  double learning_rate_ = 0;
  Tensor steps_, means_, squares_;
  std::vector<double> returns_so_far_;
};

inline std::vector<std::int64_t> rows_of(std::span<const Transition> transitions) {
  std::vector<std::int64_t> rows;
  for (const Transition& each : transitions) rows.push_back(each.at);
  return rows;
}

}  // namespace agent
