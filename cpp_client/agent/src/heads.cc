#include "heads.h"

#include <cmath>
#include <numbers>

namespace agent {

Head::Head(const Output& output)
    : output_(output),
      kind_(output.kind == "categorical" ? Kind::kCategorical
            : output.kind == "bernoulli" ? Kind::kBernoulli
                                         : Kind::kGaussian),
      elements_(static_cast<std::int64_t>(agentclient::element_count(output.shape))) {}

Tensor Head::noise(std::int64_t count, at::Generator& generator) const {
  if (kind_ == Kind::kGaussian) return at::randn({count, output_.width()}, generator);
  Tensor uniform = at::rand({count, output_.width()}, generator);
  if (kind_ == Kind::kBernoulli) return uniform;
  // Gumbel noise: the largest of the noisy logits is a sample from their softmax.
  return uniform.clamp_min_(std::numeric_limits<float>::min()).log_().neg_().log_().neg_();
}

Tensor Head::choose(const Tensor& outputs, const Tensor& noise) const {
  if (kind_ == Kind::kGaussian)
    return noise.defined() ? outputs.addcmul(noise, log_std.exp()) : outputs;
  if (kind_ == Kind::kBernoulli)
    return (noise.defined() ? outputs.sigmoid() > noise : outputs > 0).to(at::kFloat);
  const Tensor logits = noise.defined() ? outputs + noise : outputs;
  if (elements_ == 1) return logits.argmax(1, true).to(at::kFloat);
  Tensors choices;
  for (const Tensor& each : logits.split_with_sizes(output_.counts, 1))
    choices.push_back(each.argmax(1));
  return at::stack(choices, 1).to(at::kFloat);
}

Tensor Head::score(const Tensor& outputs, const Tensor& actions, const Tensor& epsilons) const {
  if (kind_ == Kind::kBernoulli) return (actions * outputs - at::softplus(outputs)).sum(1);
  if (kind_ == Kind::kGaussian) {
    const Tensor deviations = (actions - outputs) * (-log_std).exp();
    return -0.5 * deviations.square().sum(1) -
           (log_std.sum() + static_cast<double>(elements_) * std::log(2 * std::numbers::pi) / 2);
  }
  const Tensor choices = actions.to(at::kLong);
  const Tensors logits =
      elements_ == 1 ? Tensors{outputs} : outputs.split_with_sizes(output_.counts, 1);
  Tensor sum;
  for (std::int64_t i = 0; i < elements_; ++i) {
    Tensor each = logits[i].log_softmax(1).gather(1, choices.narrow(1, i, 1)).squeeze(1);
    if (epsilons.defined())
      each = (each.exp() * (1 - epsilons) + epsilons / output_.counts[i]).log();
    sum = sum.defined() ? sum + each : each;
  }
  return sum;
}

Tensor Head::entropy(const Tensor& outputs) const {
  if (kind_ == Kind::kBernoulli)
    return (at::softplus(outputs) - outputs.sigmoid() * outputs).sum(1);
  if (kind_ == Kind::kGaussian) {
    const double constant =
        static_cast<double>(elements_) * std::log(2 * std::numbers::pi * std::numbers::e) / 2;
    return (log_std.sum() + constant).expand({outputs.size(0)});
  }
  Tensors parts;
  for (const Tensor& each : outputs.split_with_sizes(output_.counts, 1))
    parts.push_back(each.log_softmax(1));
  const Tensor log_probabilities = at::cat(parts, 1);
  return -(log_probabilities.exp() * log_probabilities).sum(1);
}

Array Head::for_env(std::span<const float> actions) const {
  Shape shape = output_.shape;
  shape.insert(shape.begin(), std::ssize(actions) / elements_);
  Array array(agentclient::DType::named(output_.dtype), std::move(shape));
  for (std::size_t i = 0; i < actions.size(); ++i) {
    const std::size_t element = i % elements_;
    double value = actions[i];
    if (kind_ == Kind::kCategorical) value += static_cast<double>(output_.starts[element]);
    // Only the environment's copy is clipped: the log-probability is that of the raw action.
    if (kind_ == Kind::kGaussian)
      value = std::min(std::max(value, output_.low[element]), output_.high[element]);
    array.set(i, value);
  }
  return array;
}

}  // namespace agent
