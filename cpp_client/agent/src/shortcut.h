// The gradient of PPO's loss in closed form, as in agentclient/learn/shortcut.py.
#pragma once

#include "policy.h"

namespace agent {

struct Minibatch {
  Tensor observations, actions, old_log_probs, advantages, returns;
};

// Two plain towers on the CPU, for a Discrete or a Box of actions.
bool has_shortcut(const Policy& policy);

// Sets `grad` of each of the policy's parameters.
void find_gradients(const Policy& policy, const Settings& settings, const Minibatch& samples,
                    double clip_range);

}  // namespace agent
