// Action distributions, as pure functions of the actor's outputs. See
// agentclient/learn/networks/heads.py.
#pragma once

#include "encoders.h"

namespace agent {

class Head {
 public:
  explicit Head(const Output& output);

  Tensor noise(std::int64_t count, at::Generator& generator) const;
  // Raw actions, as floats: samples, or if `noise` is null the likeliest. `masks` may be empty.
  std::vector<float> choose(std::span<const float> outputs, const float* noise,
                            const Masks& masks) const;
  // Log-probabilities, of a policy that takes each discrete choice uniformly with `epsilons`, if
  // given.
  Tensor score(const Tensor& outputs, const Tensor& actions, const Tensor& epsilons = {}) const;
  Tensor entropy(const Tensor& outputs) const;
  // Raw actions as members of the action space, a row each.
  Array for_env(std::span<const float> actions) const;

  std::int64_t elements() const { return elements_; }  // Of one action.

  Tensor log_std;             // Of a Gaussian.
  std::vector<float> spread;  // Its exponential, as of the policy's last `refresh`.

 private:
  enum class Kind { kCategorical, kBernoulli, kGaussian };

  Output output_;
  Kind kind_;
  std::int64_t elements_;
};

// For `score` and `entropy`. The probability of a forbidden action is exactly 0, and unlike with
// −∞, so is its share of the entropy. `masks` may be undefined.
inline Tensor mask_logits(const Tensor& outputs, const Tensor& masks) {
  return masks.defined() ? outputs.masked_fill(masks.logical_not(), -1e8) : outputs;
}

}  // namespace agent
