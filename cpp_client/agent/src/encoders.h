// Observations as the networks take them: one float vector, and each image channels first.
#pragma once

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <span>
#include <vector>

#include "agent/agent.h"

namespace agent {

using at::Tensor;

// The vector first, and then each image.
using Tensors = std::vector<Tensor>;

class ObservationTable {
 public:
  explicit ObservationTable(const Architecture& architecture);

  // Appends `count` rows and returns the first. Throws std::invalid_argument for a wrong shape.
  std::int64_t append(const Observations& observations, std::size_t count);
  std::int64_t size() const { return rows_; }
  // Copies of these rows, on the CPU.
  Tensors gather(std::span<const std::int64_t> rows) const;
  // Drops every row but these, which become rows 0, 1, and so on.
  void keep_only(std::span<const std::int64_t> rows);

 private:
  std::vector<Input> inputs_;
  std::int64_t width_, rows_ = 0;
  std::vector<float> vectors_;
  std::vector<Tensors> images_;  // By image and row. Bytes stay bytes.
};

}  // namespace agent
