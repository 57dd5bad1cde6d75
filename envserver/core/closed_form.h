// The gradient of PPO's loss for two small MLPs, and a Discrete or a Box of actions. It is the
// compiled form of agentclient/learn/algorithms/closed_form.py, and the C++ learner's too.
#pragma once

#include "helper_thread.h"
#include "mlp_kernel.h"

namespace envserver::core {

// A whole rollout's, with a row for each transition.
struct Samples {
  const float *observations, *actions, *old_log_probs, *advantages, *returns;
};

struct Objective {
  double clip_range, value_coef, entropy_coef;
};

struct Losses {
  double policy = 0, value = 0;
};

class ClosedForm {
 public:
  // `log_std` and its gradient are null for a Discrete. With `side_by_side`, the critic gets a
  // thread of its own, which changes no result.
  ClosedForm(MlpKernel& actor, MlpKernel& critic, const float* log_std, float* of_log_std,
             bool side_by_side)
      : actor_(actor),
        critic_(critic),
        log_std_(log_std),
        of_log_std_(of_log_std),
        side_by_side_(side_by_side) {}

  // Adds those on the minibatch `rows` to the gradients of all parameters.
  Losses add_gradients(const Samples& samples, const std::int64_t* rows, std::int64_t count,
                       const Objective& objective);

 private:
  struct Minibatch;

  double add_actors(const Minibatch& minibatch);
  double add_critics(const Minibatch& minibatch);

  MlpKernel &actor_, &critic_;
  const float* log_std_;
  float* of_log_std_;
  bool side_by_side_;
  HelperThread helper_;
};

}  // namespace envserver::core
