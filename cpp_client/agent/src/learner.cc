#include "learner.h"

#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

namespace agent {

Learner::Learner(Policy& policy, const Settings& settings, at::Generator& generator)
    : policy_(policy),
      settings_(settings),
      generator_(generator),
      returns_so_far_(settings.num_envs) {
  for (const auto& [name, parameter] : policy.parameters) {
    parameters_.push_back(parameter);
    steps_.push_back(adam_state["adam." + name + ".step"] = at::zeros({}, parameter.options()));
    means_.push_back(adam_state["adam." + name + ".exp_avg"] = at::zeros_like(parameter));
    squares_.push_back(adam_state["adam." + name + ".exp_avg_sq"] = at::zeros_like(parameter));
  }
}

Update Learner::learn(const Rollout& rollout, double remaining) {
  const std::vector<Transition> transitions = rollout.transitions();
  if (transitions.empty()) return {};
  const Tensor seen = rollout.observations.gather(rows_of(transitions))[0];
  if (!seen.isfinite().all().item<bool>() ||
      !std::ranges::all_of(transitions,
                           [](const Transition& each) { return std::isfinite(each.reward); })) {
    throw RunError("an environment returned a reward or an observation that is NaN or infinite");
  }
  learning_rate_ = settings_.learning_rate * (settings_.anneal_learning_rate ? remaining : 1);
  const at::AutoGradMode even_if_the_caller_has_it_off(true);
  Update update = settings_.algo == "ppo" ? ppo(rollout, transitions, remaining)
                                          : reinforce(rollout, transitions);
  for (const auto& [name, value] : update.statistics) {
    if (!std::isfinite(value)) throw RunError("training diverged; try a lower learning rate");
  }
  // Only now, so that the update saw the observations as the policy did when it acted.
  if (settings_.normalize_observations && seen.numel() > 0) {
    policy_.observation_moments.update(seen);
    policy_.refresh();
  }
  return update;
}

std::vector<double> Learner::rewards(std::span<const Transition> transitions) const {
  std::vector<double> all;
  for (const Transition& each : transitions) {
    all.push_back(settings_.clip_rewards ? (each.reward > 0) - (each.reward < 0) : each.reward);
  }
  return all;
}

void Learner::descend(const Tensor& loss) { step(torch::autograd::grad({loss}, parameters_)); }

void Learner::step(Tensors gradients) {
  const at::NoGradGuard no_grad;
  // The fused kernel pairs elements by their place in memory, so all must be laid out alike.
  for (Tensor& gradient : gradients) gradient = gradient.contiguous();
  if (settings_.max_grad_norm > 0) {
    const Tensor norm = at::stack(at::_foreach_norm(gradients)).norm();
    at::_foreach_mul_(gradients,
                      (norm + 1e-6).reciprocal_().mul_(settings_.max_grad_norm).clamp_max_(1));
  }
  // What torch.optim.Adam(fused=True) calls. torch::optim::Adam takes several times as long.
  at::_foreach_add_(steps_, 1);
  at::_fused_adam_(parameters_, gradients, means_, squares_, {}, steps_, learning_rate_,
                   /*beta1=*/0.9, /*beta2=*/0.999,
                   /*weight_decay=*/0, settings_.adam_epsilon, /*amsgrad=*/false,
                   /*maximize=*/false);
}

Tensor Learner::tensor(const std::vector<double>& values) const {
  return at::tensor(values).to(policy_.device, at::kFloat);
}

}  // namespace agent
