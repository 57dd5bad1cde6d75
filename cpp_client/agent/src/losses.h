// The two algorithms' objectives, as in agentclient/learn/algorithms/losses.py.
#pragma once

#include "encoders.h"

namespace agent {

// (x − mean) / std. A single value has no spread, and stays as it is.
inline Tensor standardize(const Tensor& values) {
  if (values.size(0) < 2) return values;
  const auto [std, mean] = at::std_mean(values);
  return (values - mean) / (std + 1e-8);
}

// −Σ log π(a|s) Ĝ for each episode, averaged, where Ĝ is the standardised return.
inline Tensor reinforce_loss(const Tensor& log_probs, const Tensor& returns,
                             std::int64_t episodes) {
  return -(log_probs * standardize(returns)).sum() / episodes;
}

// −mean(min(ρ Â, clip(ρ, 1 − ε, 1 + ε) Â)), where ρ = π / π_old.
inline Tensor clipped_loss(const Tensor& log_probs, const Tensor& old_log_probs,
                           const Tensor& advantages, double clip_range) {
  const Tensor standard = standardize(advantages), ratios = (log_probs - old_log_probs).exp();
  return -at::minimum(ratios * standard, ratios.clamp(1 - clip_range, 1 + clip_range) * standard)
              .mean();
}

}  // namespace agent
