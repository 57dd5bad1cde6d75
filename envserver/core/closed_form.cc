#include "closed_form.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace envserver::core {
namespace {

constexpr float kHalfLogTwoPi = 0.918938533F;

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
  void categorical(std::vector<float>& logits, std::size_t chosen) const {
    const float largest = *std::max_element(logits.begin(), logits.end());
    float sum = 0, entropy = 0;
    for (const float each : logits) sum += std::exp(each - largest);
    const float log_sum = largest + std::log(sum);
    for (float& each : logits) {
      each -= log_sum;
      if (entropy_coef > 0) entropy -= std::exp(each) * each;
    }
    const float of_score = slope(logits.at(chosen));
    for (float& each : logits) each = std::exp(each) * (entropy_coef * (each + entropy) - of_score);
    logits[chosen] += of_score;
  }

  // With z = (a − μ) / σ: ∂log π/∂μ = z / σ, ∂log π/∂log σ = z² − 1, and ∂H/∂log σ = 1.
  void gaussian(std::vector<float>& means, const float* action, const float* log_std,
                const std::vector<float>& inverse_std, float* of_log_std) const {
    float log_prob = 0;
    for (std::size_t i = 0; i < means.size(); ++i) {
      const float z = means[i] = (action[i] - means[i]) * inverse_std[i];
      log_prob -= z * z / 2 + log_std[i] + kHalfLogTwoPi;
    }
    const float of_score = slope(log_prob);
    for (std::size_t i = 0; i < means.size(); ++i) {
      of_log_std[i] += of_score * (means[i] * means[i] - 1) - entropy_coef;
      means[i] *= of_score * inverse_std[i];
    }
  }
};

std::vector<double> standardized(const float* all, const std::int64_t* rows, std::int64_t size) {
  std::vector<double> values(size);
  std::transform(rows, rows + size, values.begin(), [all](std::int64_t row) { return all[row]; });
  if (size < 2) return values;
  const auto count = static_cast<double>(size);
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (double& each : values) each -= mean, squares += each * each;
  const double scale = 1 / (std::sqrt(squares / (count - 1)) + 1e-8);
  for (double& each : values) each *= scale;
  return values;
}

}  // namespace

struct ClosedForm::Minibatch {
  const Samples& samples;
  const Objective& objective;
  const std::int64_t* rows;
  std::int64_t count;
  double share;  // Of each sample in a mean.

  // `to_gradient` is given each sample's place in the kernel, and in the minibatch.
  template <class ToGradient>
  void pass_through(MlpKernel& kernel, ToGradient to_gradient) const {
    for (std::int64_t first = 0; first < count; first += MlpKernel::kMostSamples) {
      const std::int64_t some = std::min(MlpKernel::kMostSamples, count - first);
      kernel.forward(samples.observations, rows + first, some);
      for (std::int64_t at = 0; at < some; ++at) to_gradient(at, first + at);
      kernel.backward();
    }
  }
};

Losses ClosedForm::add_gradients(const Samples& samples, const std::int64_t* rows,
                                 std::int64_t count, const Objective& objective) {
  const Minibatch minibatch{samples, objective, rows, count, 1 / static_cast<double>(count)};
  if (!side_by_side_) return {add_actors(minibatch), add_critics(minibatch)};
  Losses losses;
  helper_.run_both([&] { losses.value = add_critics(minibatch); },
                   [&] { losses.policy = add_actors(minibatch); });
  return losses;
}

double ClosedForm::add_critics(const Minibatch& minibatch) {
  double loss = 0;
  minibatch.pass_through(critic_, [&](std::int64_t at, std::int64_t place) {
    const double error = critic_.output(at, 0) - minibatch.samples.returns[minibatch.rows[place]];
    loss += minibatch.share * error * error;
    critic_.output(at, 0) =
        static_cast<float>(2 * minibatch.objective.value_coef * minibatch.share * error);
  });
  return loss;
}

double ClosedForm::add_actors(const Minibatch& minibatch) {
  const Samples& samples = minibatch.samples;
  const std::vector<double> advantages =
      standardized(samples.advantages, minibatch.rows, minibatch.count);
  const std::int64_t width = actor_.width();
  std::vector<float> outputs(width), inverse_std;
  for (std::int64_t unit = 0; log_std_ && unit < width; ++unit)
    inverse_std.push_back(std::exp(-log_std_[unit]));
  double loss = 0;
  minibatch.pass_through(actor_, [&](std::int64_t at, std::int64_t place) {
    const std::int64_t row = minibatch.rows[place];
    const Sample sample{
        samples.old_log_probs[row], static_cast<float>(advantages[place] * minibatch.share),
        static_cast<float>(minibatch.objective.clip_range),
        static_cast<float>(minibatch.objective.entropy_coef * minibatch.share), loss};
    for (std::int64_t unit = 0; unit < width; ++unit) outputs[unit] = actor_.output(at, unit);
    if (log_std_) {
      sample.gaussian(outputs, samples.actions + row * width, log_std_, inverse_std, of_log_std_);
    } else {
      sample.categorical(outputs, static_cast<std::size_t>(samples.actions[row]));
    }
    for (std::int64_t unit = 0; unit < width; ++unit) actor_.output(at, unit) = outputs[unit];
  });
  return loss;
}

}  // namespace envserver::core
