// A running mean and variance that are saved with the model.
#pragma once

#include "encoders.h"

namespace agent {

// Normalised values are held within this many standard deviations.
inline constexpr double kClip = 10;

struct Moments {
  Tensor mean, variance, count;  // float64, on the CPU.

  // Merges in a batch, by the parallel formula of Chan et al.
  void update(const Tensor& rows) {
    const auto [batch_variance, batch_mean] =
        at::var_mean(rows.to(at::kDouble), 0, /*unbiased=*/false);
    const auto added = static_cast<double>(rows.size(0));
    const double share = added / (count.item<double>() + added);
    const Tensor gap = batch_mean - mean;
    variance.lerp_(batch_variance, share).add_(gap.square() * (share * (1 - share)));
    mean.add_(gap * share);
    count.add_(added);
  }

  Tensor inverse_std() const { return (variance + 1e-8).rsqrt(); }
};

}  // namespace agent
