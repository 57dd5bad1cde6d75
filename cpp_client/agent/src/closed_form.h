// The gradient of PPO's loss in closed form, as in agentclient/learn/algorithms/closed_form.py.
#pragma once

#include "policy.h"

namespace agent {

// A whole rollout's, with a row for each transition.
struct Samples {
  Tensor observations, actions, old_log_probs, advantages, returns;
};

struct Losses {
  double policy = 0, value = 0;
};

// Two small MLPs on the CPU, for a Discrete or a Box of actions, without masks.
bool has_closed_form(const Policy& policy);

// Adds the gradient on the minibatch `rows` to `grad` of each of the policy's parameters.
Losses find_gradients(Policy& policy, const Settings& settings, const Samples& samples,
                      std::span<const std::int64_t> rows, double clip_range);

}  // namespace agent
