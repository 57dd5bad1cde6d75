#include "closed_form.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace agent {
namespace {

std::span<float> floats(const Tensor& tensor) {
  return {tensor.data_ptr<float>(), static_cast<std::size_t>(tensor.numel())};
}

// One sample's share of the loss. Its methods turn the actor's outputs into their gradient.
struct Sample {
  float old_log_prob, advantage, clip_range, entropy_coef;
  double& loss;  // Which `slope` adds to.

  // ∂loss/∂log π is −ρ Â, or 0 where the clipped term is the smaller.
  float slope(float log_prob) const {
    const float ratio = std::exp(log_prob - old_log_prob);
    const bool free = advantage > 0 ? ratio <= 1 + clip_range : ratio >= 1 - clip_range;
    loss -= advantage * (free ? ratio : std::clamp(ratio, 1 - clip_range, 1 + clip_range));
    return free ? -ratio * advantage : 0;
  }

  // ∂log π/∂logit = [chosen] − p, and ∂H/∂logit = −p (log p + H).
  void categorical(std::span<float> logits, std::size_t chosen) const {
    const float largest = std::ranges::max(logits);
    float sum = 0, entropy = 0;
    for (const float each : logits) sum += std::exp(each - largest);
    const float log_sum = largest + std::log(sum);
    for (float& each : logits) {
      each -= log_sum;
      if (entropy_coef > 0) entropy -= std::exp(each) * each;
    }
    const float of_score = slope(logits[chosen]);
    for (float& each : logits) each = std::exp(each) * (entropy_coef * (each + entropy) - of_score);
    logits[chosen] += of_score;
  }

  // With z = (a − μ) / σ: ∂log π/∂μ = z / σ, ∂log π/∂log σ = z² − 1, and ∂H/∂log σ = 1.
  void gaussian(std::span<float> means, std::span<const float> action,
                std::span<const float> log_std, std::span<float> of_log_std) const {
    float log_prob = 0;
    for (std::size_t i = 0; i < means.size(); ++i) {
      const float z = means[i] = (action[i] - means[i]) * std::exp(-log_std[i]);
      log_prob -= z * z / 2 + log_std[i] + std::log(2 * std::numbers::pi_v<float>) / 2;
    }
    const float of_score = slope(log_prob);
    for (std::size_t i = 0; i < means.size(); ++i) {
      of_log_std[i] += of_score * (means[i] * means[i] - 1) - entropy_coef;
      means[i] *= of_score * std::exp(-log_std[i]);
    }
  }
};

// As `standardize` in losses.h.
std::vector<double> standardized(std::span<const float> all, std::span<const std::int64_t> rows) {
  std::vector<double> values;
  for (const std::int64_t row : rows) values.push_back(all[row]);
  if (values.size() < 2) return values;
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (double& each : values) each -= mean, squares += each * each;
  const double scale = 1 / (std::sqrt(squares / (count - 1)) + 1e-8);
  for (double& each : values) each *= scale;
  return values;
}

}  // namespace

bool has_closed_form(const Policy& policy) {
  const Architecture& architecture = policy.architecture;
  return policy.critic_kernel && architecture.dropout == 0 && !architecture.action_mask &&
         (architecture.output.kind == "gaussian" || architecture.output.counts.size() == 1);
}

Losses find_gradients(Policy& policy, const Settings& settings, const Samples& samples,
                      std::span<const std::int64_t> rows, double clip_range) {
  if (!policy.actor_kernel || !policy.critic_kernel)
    throw std::logic_error("the policy has no closed form");
  MlpKernel &actor = *policy.actor_kernel, &critic = *policy.critic_kernel;
  const Tensor& log_std = policy.head.log_std;
  const auto actions = floats(samples.actions), old_log_probs = floats(samples.old_log_probs),
             returns = floats(samples.returns);
  const std::vector<double> advantages = standardized(floats(samples.advantages), rows);
  const double share = 1 / static_cast<double>(rows.size());
  std::vector<float> outputs(policy.architecture.output.width());
  const std::int64_t width = std::ssize(outputs);
  Losses losses;
  for (std::int64_t first = 0; first < std::ssize(rows); first += MlpKernel::kMostSamples) {
    const auto some =
        rows.subspan(first, std::min(MlpKernel::kMostSamples, std::ssize(rows) - first));
    critic.forward(samples.observations.data_ptr<float>(), some.data(), std::ssize(some));
    for (std::int64_t at = 0; at < std::ssize(some); ++at) {
      const double error = critic.output(at, 0) - returns[some[at]];
      losses.value += share * error * error;
      critic.output(at, 0) = static_cast<float>(2 * settings.value_coef * share * error);
    }
    critic.backward();

    actor.forward(samples.observations.data_ptr<float>(), some.data(), std::ssize(some));
    for (std::int64_t at = 0; at < std::ssize(some); ++at) {
      const std::int64_t row = some[at];
      const Sample sample{old_log_probs[row], static_cast<float>(advantages[first + at] * share),
                          static_cast<float>(clip_range),
                          static_cast<float>(settings.entropy_coef * share), losses.policy};
      for (std::int64_t unit = 0; unit < width; ++unit) outputs[unit] = actor.output(at, unit);
      if (log_std.defined()) {
        sample.gaussian(outputs, actions.subspan(row * width), floats(log_std),
                        floats(log_std.grad()));
      } else {
        sample.categorical(outputs, static_cast<std::size_t>(actions[row]));
      }
      for (std::int64_t unit = 0; unit < width; ++unit) actor.output(at, unit) = outputs[unit];
    }
    actor.backward();
  }
  return losses;
}

}  // namespace agent
