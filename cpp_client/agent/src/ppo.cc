// Proximal policy optimisation (Schulman et al., 2017).
#include <algorithm>
#include <numeric>

#include "closed_form.h"
#include "learner.h"
#include "losses.h"

namespace agent {
namespace {

namespace core = envserver::core;

float* floats(const Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<float>() : nullptr;
}

// For two small MLPs on the CPU, and a Discrete or a Box of actions, without masks.
void make_closed_form(Policy& policy, std::optional<core::ClosedForm>& into) {
  const Architecture& architecture = policy.architecture;
  const Tensor& log_std = policy.head.log_std;
  if (!policy.actor_kernel || !policy.critic_kernel || architecture.dropout > 0 ||
      architecture.action_mask || !(log_std.defined() || architecture.output.counts.size() == 1)) {
    return;
  }
  into.emplace(*policy.actor_kernel, *policy.critic_kernel, floats(log_std),
               log_std.defined() ? floats(log_std.grad()) : nullptr,
               std::thread::hardware_concurrency() > 1);
}

constexpr std::int64_t kImagesAtOnce = 256;

// Of every observation. Only those that nobody acted on still need the CNN.
Tensor all_features(const Policy& policy, const Rollout& rollout, const Tensors& observed) {
  if (!policy.has_images()) return policy.features(observed);
  const Tensor known = at::tensor(rollout.known_rows);
  const Tensor others =
      at::ones({observed[0].size(0)}, at::kBool).index_fill_(0, known, false).nonzero().squeeze(1);
  Tensors parts = rollout.known_features;
  for (const Tensor& rows : others.to(policy.device).split(kImagesAtOnce)) {
    if (rows.numel() > 0) parts.push_back(policy.features(take_rows(observed, rows)));
  }
  const Tensor found = at::cat(parts);
  return found.new_empty({observed[0].size(0), found.size(1)})
      .index_copy_(0, at::cat({known, others}).to(policy.device), found);
}

}  // namespace

Update Learner::ppo(const Rollout& rollout, const std::vector<Transition>& transitions,
                    double remaining) {
  const Head& head = policy_.head;
  std::vector<std::int64_t> every_row(rollout.observations.size());
  std::iota(every_row.begin(), every_row.end(), 0);
  const Tensors observed = policy_.prepare(rollout.observations.gather(every_row));
  const Tensor at = at::tensor(rows_of(transitions)).to(policy_.device);
  const Choices chosen = rollout.choices(transitions, policy_.device);

  // Values and log-probabilities are computed here in one batch, and not while acting.
  Update update;
  Tensor old_log_probs, returns;
  {
    const at::NoGradGuard no_grad;
    const Tensor features = all_features(policy_, rollout, observed);
    const std::vector<float> values = policy_.infer_values(features);
    update.outputs = policy_.infer_outputs(features.index_select(0, at), chosen.dropout);
    update.advantages = advantages(normalized(rewards(transitions), transitions), values,
                                   transitions, settings_.gamma, settings_.gae_lambda);
    const Tensor outputs = at::tensor(update.outputs).view({at.size(0), -1}).to(policy_.device);
    old_log_probs = head.score(mask_logits(outputs, chosen.masks), chosen.actions, chosen.epsilons)
                        .contiguous();
    returns = tensor(update.advantages) + at::tensor(values).to(policy_.device).index_select(0, at);
  }
  const Tensor estimates = tensor(update.advantages);
  const Tensors observations = take_rows(observed, at);

  const double clip_range = settings_.clip_range * (settings_.anneal_clip_range ? remaining : 1);
  const std::int64_t count = std::ssize(transitions),
                     minibatches = (count - 1) / settings_.minibatch_size + 1;
  std::optional<core::ClosedForm> closed_form;
  if (!chosen.epsilons.defined()) make_closed_form(policy_, closed_form);
  core::Losses losses;  // The last minibatch's are reported.
  Tensor policy_loss, value_loss;
  for (std::int64_t epoch = 0; epoch < settings_.epochs; ++epoch) {
    for (const Tensor& rows :
         at::randperm(count, generator_, at::kLong).to(policy_.device).tensor_split(minibatches)) {
      if (closed_form) {
        losses =
            closed_form->add_gradients({floats(observations[0]), floats(chosen.actions),
                                        floats(old_log_probs), floats(estimates), floats(returns)},
                                       rows.data_ptr<std::int64_t>(), rows.numel(),
                                       {clip_range, settings_.value_coef, settings_.entropy_coef});
        step();
        continue;
      }
      const Choices some = chosen.pick(rows);
      const Tensor features = policy_.features(take_rows(observations, rows));
      const Tensor outputs = mask_logits(policy_.outputs(features, some.dropout), some.masks);
      policy_loss = clipped_loss(head.score(outputs, some.actions, some.epsilons),
                                 old_log_probs.index_select(0, rows),
                                 estimates.index_select(0, rows), clip_range);
      value_loss = at::mse_loss(policy_.values(features), returns.index_select(0, rows));
      Tensor loss = policy_loss.add(value_loss, settings_.value_coef);
      if (settings_.entropy_coef > 0)
        loss = loss.sub(head.entropy(outputs).mean(), settings_.entropy_coef);
      loss.backward();
      step();
    }
  }
  if (!closed_form) losses = {policy_loss.item<double>(), value_loss.item<double>()};
  update.statistics = {{"policy_loss", losses.policy}, {"value_loss", losses.value}};
  return update;
}

// Divided by the spread of the discounted return so far, so that values are of order 1.
std::vector<double> Learner::normalized(std::vector<double> rewards,
                                        std::span<const Transition> transitions) {
  if (!settings_.normalize_rewards) return rewards;
  std::vector<double> seen;
  for (std::size_t t = 0; t < rewards.size(); ++t) {
    double& so_far = returns_so_far_[transitions[t].env];
    seen.push_back(settings_.gamma * so_far + rewards[t]);
    so_far = transitions[t].ended ? 0 : seen.back();
  }
  policy_.return_moments.update(at::tensor(seen).unsqueeze(1));
  const auto scale = policy_.return_moments.inverse_std().item<double>();
  for (double& reward : rewards) reward = std::clamp(reward * scale, -kClip, kClip);
  return rewards;
}

}  // namespace agent
