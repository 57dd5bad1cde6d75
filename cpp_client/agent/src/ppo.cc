// Proximal policy optimisation (Schulman et al., 2017).
#include <algorithm>
#include <numeric>

#include "learner.h"
#include "losses.h"
#include "shortcut.h"

namespace agent {
namespace {

constexpr std::int64_t kImagesAtOnce = 256;

Tensors pick(Tensors all, const Tensor& rows) {
  for (Tensor& each : all) each = each.index_select(0, rows);
  return all;
}

Tensor features_in_chunks(const Policy& policy, const Tensors& observations) {
  if (observations.size() == 1) return policy.features(observations);
  Tensors chunks;
  for (const Tensor& rows :
       at::arange(observations[0].size(0), policy.device).split(kImagesAtOnce)) {
    chunks.push_back(policy.features(pick(observations, rows.to(at::kLong))));
  }
  return at::cat(chunks);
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
    const Tensor features = features_in_chunks(policy_, observed),
                 values = policy_.values(features);
    const Tensor outputs = policy_.outputs(features.index_select(0, at), chosen.dropout);
    update.outputs = to_vector(outputs);
    update.advantages = advantages(normalized(rewards(transitions), transitions), to_vector(values),
                                   transitions, settings_.gamma, settings_.gae_lambda);
    old_log_probs = head.score(outputs, chosen.actions, chosen.epsilons);
    returns = tensor(update.advantages) + values.index_select(0, at);
  }
  const Tensor estimates = tensor(update.advantages);
  const Tensors observations = pick(observed, at);

  const double clip_range = settings_.clip_range * (settings_.anneal_clip_range ? remaining : 1);
  const std::int64_t count = std::ssize(transitions),
                     minibatches = (count - 1) / settings_.minibatch_size + 1;
  const bool shortcut = has_shortcut(policy_) && !chosen.epsilons.defined();
  std::int64_t left = settings_.epochs * minibatches;
  Tensor policy_loss, value_loss;
  for (std::int64_t epoch = 0; epoch < settings_.epochs; ++epoch) {
    for (const Tensor& rows :
         at::randperm(count, generator_, at::kLong).to(policy_.device).tensor_split(minibatches)) {
      if (--left > 0 && shortcut) {  // The last one's losses are to be reported.
        const Tensors some =
            pick({observations[0], chosen.actions, old_log_probs, estimates, returns}, rows);
        find_gradients(policy_, settings_, {some[0], some[1], some[2], some[3], some[4]},
                       clip_range);
        Tensors gradients;
        for (const Tensor& each : parameters_) gradients.push_back(each.grad());
        step(std::move(gradients));
        continue;
      }
      const Choices some = chosen.pick(rows);
      const Tensor features = policy_.features(pick(observations, rows));
      const Tensor outputs = policy_.outputs(features, some.dropout);
      policy_loss = clipped_loss(head.score(outputs, some.actions, some.epsilons),
                                 old_log_probs.index_select(0, rows),
                                 estimates.index_select(0, rows), clip_range);
      value_loss = at::mse_loss(policy_.values(features), returns.index_select(0, rows));
      Tensor loss = policy_loss.add(value_loss, settings_.value_coef);
      if (settings_.entropy_coef > 0)
        loss = loss.sub(head.entropy(outputs).mean(), settings_.entropy_coef);
      descend(loss);
    }
  }
  update.statistics = {{"policy_loss", policy_loss.item<double>()},
                       {"value_loss", value_loss.item<double>()}};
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
