#include "learner.h"

#include <algorithm>
#include <cmath>

namespace agent {
namespace {

constexpr double kBeta1 = 0.9, kBeta2 = 0.999;

// Of all that the update would use. The networks compute in float32.
void check_numbers(const Rollout& rollout, std::span<const Transition> transitions) {
  const ObservationTable& seen = rollout.observations;
  for (const Transition& each : transitions) {
    const bool reward = std::abs(each.reward) <= std::numeric_limits<float>::max();
    if (reward && seen.is_finite(each.at) && (each.terminated || seen.is_finite(each.next_at)))
      continue;
    throw RunError(
        "environment " + std::to_string(each.env) + " returned " +
        (reward ? "an observation" : "a reward") +
        " that is NaN or infinite, or too large for float32. Nothing was learnt from it");
  }
}

}  // namespace

Learner::Learner(Policy& policy, const Settings& settings, at::Generator& generator)
    : policy_(policy),
      settings_(settings),
      generator_(generator),
      steps_(policy.weights.new_zeros({})),
      means_(at::zeros_like(policy.weights)),
      squares_(at::zeros_like(policy.weights)),
      returns_so_far_(settings.num_envs) {
  for (const auto& [name, view] : policy.split(means_)) {
    adam_state["adam." + name + ".step"] = steps_;
    adam_state["adam." + name + ".exp_avg"] = view;
  }
  for (const auto& [name, view] : policy.split(squares_))
    adam_state["adam." + name + ".exp_avg_sq"] = view;
}

Update Learner::learn(const Rollout& rollout, double remaining) {
  const std::vector<Transition> transitions = rollout.transitions();
  if (transitions.empty()) return {};
  check_numbers(rollout, transitions);
  learning_rate_ = settings_.learning_rate * (settings_.anneal_learning_rate ? remaining : 1);
  const at::AutoGradMode even_if_the_caller_has_it_off(true);
  Update update = settings_.algo == "ppo" ? ppo(rollout, transitions, remaining)
                                          : reinforce(rollout, transitions);
  // Only now, so that the update saw the observations as the policy did when it acted.
  if (settings_.normalize_observations && policy_.architecture.width() > 0)
    policy_.observation_moments.update(rollout.observations.gather_vectors(rows_of(transitions)));
  policy_.refresh();
  // A NaN left in the weights would reach the environments, which would then get the blame.
  const auto is_finite = [](const auto& entry) { return std::isfinite(entry.second); };
  if (!std::ranges::all_of(update.statistics, is_finite) || !policy_.is_finite())
    throw DivergedError("training diverged; try a lower --learning-rate");
  return update;
}

std::vector<double> Learner::rewards(std::span<const Transition> transitions) const {
  std::vector<double> all;
  for (const Transition& each : transitions) {
    all.push_back(settings_.clip_rewards ? (each.reward > 0) - (each.reward < 0) : each.reward);
  }
  return all;
}

void Learner::step() {
  const Tensor& gradient = policy_.gradient;
  const double most = settings_.max_grad_norm,
               norm = std::sqrt(gradient.dot(gradient).item<double>()) + 1e-6;
  if (most > 0 && norm > most) gradient.mul_(most / norm);
  // What torch.optim.Adam(fused=True) calls. torch::optim::Adam takes several times as long.
  at::_fused_adam_(policy_.weights, gradient, means_, squares_, {}, steps_.add_(1), learning_rate_,
                   kBeta1, kBeta2, /*weight_decay=*/0, settings_.adam_epsilon, /*amsgrad=*/false,
                   /*maximize=*/false);
  gradient.zero_();
}

Tensor Learner::tensor(const std::vector<double>& values) const {
  return at::tensor(values).to(policy_.device, at::kFloat);
}

}  // namespace agent
