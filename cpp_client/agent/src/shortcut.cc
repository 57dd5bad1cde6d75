#include "shortcut.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "losses.h"

namespace agent {
namespace {

std::span<float> floats(const Tensor& tensor) {
  return {tensor.data_ptr<float>(), static_cast<std::size_t>(tensor.numel())};
}

// One pass through a tower, and back.
class Pass {
 public:
  Pass(const std::vector<Layer>& layers, bool tanh, const Tensor& features)
      : layers_(layers), tanh_(tanh), inputs_{features} {
    for (const auto& [weight, bias] : std::span(layers).first(layers.size() - 1)) {
      const Tensor units = at::addmm(bias, inputs_.back(), weight.t());
      // tanh x = 2 σ(2x) − 1. On AMD's processors, torch's sigmoid is seven times the quicker.
      inputs_.push_back(tanh ? units.mul_(2).sigmoid_().mul_(2).sub_(1) : units.relu_());
    }
    outputs = at::addmm(layers.back().bias, inputs_.back(), layers.back().weight.t());
  }

  // Once `outputs` has been overwritten with its gradient.
  void backward() const {
    Tensor gradient = outputs;
    for (std::size_t depth = layers_.size(); depth-- > 0;) {
      const Tensor& inputs = inputs_[depth];
      layers_[depth].weight.mutable_grad() = gradient.t().mm(inputs);
      layers_[depth].bias.mutable_grad() = gradient.sum(0);
      if (depth == 0) break;
      gradient = gradient.mm(layers_[depth].weight);
      gradient =
          tanh_ ? at::tanh_backward(gradient, inputs) : at::threshold_backward(gradient, inputs, 0);
    }
  }

  Tensor outputs;

 private:
  const std::vector<Layer>& layers_;
  bool tanh_;
  Tensors inputs_;
};

// One sample's share of the loss. Its methods turn the actor's outputs into their gradient.
struct Sample {
  float old_log_prob, advantage, clip_range, entropy_coef;

  // ∂loss/∂log π is −ρ Â, or 0 where the clipped term is the smaller.
  float slope(float log_prob) const {
    const float ratio = std::exp(log_prob - old_log_prob);
    const bool free = advantage > 0 ? ratio <= 1 + clip_range : ratio >= 1 - clip_range;
    return free ? -ratio * advantage : 0;
  }

  // ∂log π/∂logit = [chosen] − p, and ∂H/∂logit = −p (log p + H).
  void categorical(std::span<float> logits, std::size_t chosen) const {
    const float largest = std::ranges::max(logits);
    float sum = 0, entropy = 0;
    for (const float each : logits) sum += std::exp(each - largest);
    for (float& each : logits) {
      each -= largest + std::log(sum);
      entropy -= std::exp(each) * each;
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

}  // namespace

bool has_shortcut(const Policy& policy) {
  const Architecture& architecture = policy.architecture;
  const bool images = std::ranges::any_of(architecture.inputs,
                                          [](const Input& each) { return each.kind == "image"; });
  return policy.device.is_cpu() && !images && architecture.dropout == 0 &&
         (architecture.output.kind == "gaussian" || architecture.output.counts.size() == 1);
}

void find_gradients(const Policy& policy, const Settings& settings, const Minibatch& samples,
                    double clip_range) {
  const at::NoGradGuard no_grad;
  const bool tanh = policy.architecture.activation == "tanh";
  const std::int64_t count = samples.returns.size(0);

  const Pass critic(policy.critic, tanh, samples.observations);
  critic.outputs.sub_(samples.returns.unsqueeze(1))
      .mul_(2 * settings.value_coef / static_cast<double>(count));
  critic.backward();

  const Pass actor(policy.actor, tanh, samples.observations);
  const Tensor &log_std = policy.head.log_std, standard = standardize(samples.advantages) / count;
  if (log_std.defined()) log_std.mutable_grad() = at::zeros_like(log_std);
  const auto outputs = floats(actor.outputs), actions = floats(samples.actions),
             old_log_probs = floats(samples.old_log_probs), advantages = floats(standard);
  const std::size_t width = outputs.size() / count;
  for (std::int64_t row = 0; row < count; ++row) {
    const Sample sample{old_log_probs[row], advantages[row], static_cast<float>(clip_range),
                        static_cast<float>(settings.entropy_coef / static_cast<double>(count))};
    const auto own = outputs.subspan(row * width, width);
    if (log_std.defined()) {
      sample.gaussian(own, actions.subspan(row * width), floats(log_std), floats(log_std.grad()));
    } else {
      sample.categorical(own, static_cast<std::size_t>(actions[row]));
    }
  }
  actor.backward();
}

}  // namespace agent
