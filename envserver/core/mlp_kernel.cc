#include "mlp_kernel.h"

#include <algorithm>

// Compiled twice. The loader takes the version that the processor can run.
#if defined(__x86_64__) && defined(__GLIBC__)
#define ENVSERVER_VECTORIZED __attribute__((target_clones("fma", "default")))
#else
#define ENVSERVER_VECTORIZED
#endif

namespace envserver::core {
namespace {

constexpr std::int64_t kLanes = 8;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float)), aligned(4), may_alias));

// Any matrix, or its transpose.
struct Matrix {
  const float* data;
  std::int64_t rows, columns, row_stride, column_stride;
};

// A block of `multiply` that stays in registers.
template <int kRows, int kVectors>
[[gnu::always_inline]] inline void multiply_block(const Matrix& left, std::int64_t row,
                                                  const float* bias, const float* right,
                                                  std::int64_t stride, float* out) {
  Lanes sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) sums[i][j] = Lanes{} + (bias ? bias[row + i] : 0.0F);
  }
  const float* factors = left.data + row * left.row_stride;
  for (std::int64_t k = 0; k < left.columns; ++k, factors += left.column_stride, right += stride) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j)
        sums[i][j] += factors[i * left.row_stride] * reinterpret_cast<const Lanes*>(right)[j];
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j)
      reinterpret_cast<Lanes*>(out + (row + i) * stride)[j] = sums[i][j];
  }
}

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void multiply_columns(const Matrix& left, const float* bias,
                                                    const float* right, std::int64_t stride,
                                                    float* out) {
  std::int64_t row = 0;
  for (; row + kRows <= left.rows; row += kRows)
    multiply_block<kRows, kVectors>(left, row, bias, right, stride, out);
  for (; row < left.rows; ++row) multiply_block<1, kVectors>(left, row, bias, right, stride, out);
}

// out = left × right + bias. The rows of `right` and `out` hold `stride` samples.
ENVSERVER_VECTORIZED void multiply(Matrix left, const float* bias, const float* right,
                                   std::int64_t stride, float* out) {
  std::int64_t at = 0;
  for (; at + 3 * kLanes <= stride; at += 3 * kLanes)
    multiply_columns<4, 3>(left, bias, right + at, stride, out + at);
  for (; at < stride; at += kLanes)
    multiply_columns<8, 1>(left, bias, right + at, stride, out + at);
}

template <int kRows, int kColumns>
[[gnu::always_inline]] inline void add_products_block(const float* left, const float* right,
                                                      std::int64_t stride, float* out,
                                                      std::int64_t out_stride) {
  Lanes sums[kRows][kColumns] = {};
  for (std::int64_t at = 0; at < stride; at += kLanes) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < kColumns; ++j) {
        sums[i][j] += *reinterpret_cast<const Lanes*>(left + i * stride + at) *
                      *reinterpret_cast<const Lanes*>(right + j * stride + at);
      }
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < kColumns; ++j) {
      const Lanes& s = sums[i][j];
      out[i * out_stride + j] += ((s[0] + s[4]) + (s[1] + s[5])) + ((s[2] + s[6]) + (s[3] + s[7]));
    }
  }
}

template <int kRows>
[[gnu::always_inline]] inline void add_products_rows(const float* left, const float* right,
                                                     std::int64_t columns, std::int64_t stride,
                                                     float* out) {
  std::int64_t j = 0;
  for (; j + 4 <= columns; j += 4)
    add_products_block<kRows, 4>(left, right + j * stride, stride, out + j, columns);
  for (; j < columns; ++j)
    add_products_block<kRows, 1>(left, right + j * stride, stride, out + j, columns);
}

// Given the gradient of a layer's outputs, adds to those of its weight and its bias.
ENVSERVER_VECTORIZED void add_gradients(MlpLayer layer, const float* gradient, const float* inputs,
                                        std::int64_t stride) {
  const std::int64_t width = layer.inputs;
  std::int64_t i = 0;
  for (float* out = layer.weight_gradient; i + 3 <= layer.outputs; i += 3)
    add_products_rows<3>(gradient + i * stride, inputs, width, stride, out + i * width);
  for (float* out = layer.weight_gradient; i < layer.outputs; ++i)
    add_products_rows<1>(gradient + i * stride, inputs, width, stride, out + i * width);
  for (i = 0; i < layer.outputs; ++i) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (std::int64_t at = 0; at < stride; ++at) sum += gradient[i * stride + at];
    layer.bias_gradient[i] += sum;
  }
}

ENVSERVER_VECTORIZED void activate(float* units, std::int64_t size, bool tanh) {
  for (std::int64_t at = 0; at < size; at += kLanes) {
    Lanes& x = *reinterpret_cast<Lanes*>(units + at);
    const Lanes zero = {};
    if (!tanh) {
      x = x < zero ? zero : x;
      continue;
    }
    // Lambert's continued fraction, tanh y = y / (1 + y² / (3 + y² / (5 + ...))), cut after 11. At
    // y = x / 4 it is as exact as a float. Then tanh 2y = 2 tanh y / (1 + tanh² y), twice.
    const Lanes limit = zero + 2.25F, quarter = x * 0.25F;
    const Lanes low = quarter < -limit ? -limit : quarter, y = low > limit ? limit : low, s = y * y;
    const Lanes p = y * ((21 * s + 1260) * s + 10395), q = ((s + 210) * s + 4725) * s + 10395;
    const Lanes p2 = 2 * p * q, q2 = p * p + q * q;
    x = 2 * p2 * q2 / (p2 * p2 + q2 * q2);
  }
}

// From the gradient of activated units to that before their activation, in their place.
ENVSERVER_VECTORIZED void deactivate(float* units, const float* gradient, std::int64_t size,
                                     bool tanh) {
  for (std::int64_t at = 0; at < size; at += kLanes) {
    Lanes& y = *reinterpret_cast<Lanes*>(units + at);
    const Lanes slope = *reinterpret_cast<const Lanes*>(gradient + at), zero = {};
    if (tanh) {
      y = slope * (1 - y * y);
    } else {
      y = y > zero ? slope : zero;
    }
  }
}

}  // namespace

MlpKernel::MlpKernel(std::vector<MlpLayer> layers, bool tanh)
    : layers_(std::move(layers)), tanh_(tanh), units_(layers_.size() + 1) {}

void MlpKernel::forward(const float* features, const std::int64_t* rows, std::int64_t count,
                        const float* dropout) {
  count_ = count;
  // An odd number of vectors, or the rows would compete for the same few places in the cache.
  stride_ = ((count_ + kLanes - 1) / kLanes | 1) * kLanes;
  const std::int64_t width = layers_[0].inputs;
  units_[0].assign(width * stride_, 0);
  for (std::int64_t sample = 0; sample < count_; ++sample) {
    for (std::int64_t i = 0; i < width; ++i)
      units_[0][i * stride_ + sample] = features[rows[sample] * width + i];
  }
  std::int64_t hidden = 0;
  for (std::size_t depth = 1; depth < layers_.size(); ++depth) hidden += layers_[depth].inputs;
  for (std::size_t depth = 0; depth < layers_.size(); ++depth) {
    const MlpLayer& layer = layers_[depth];
    std::vector<float>& out = units_[depth + 1];
    out.resize(layer.outputs * stride_);
    multiply({layer.weight, layer.outputs, layer.inputs, layer.inputs, 1}, layer.bias,
             units_[depth].data(), stride_, out.data());
    if (depth + 1 == layers_.size()) break;
    activate(out.data(), layer.outputs * stride_, tanh_);
    for (std::int64_t unit = 0; dropout && unit < layer.outputs; ++unit, ++dropout) {
      for (std::int64_t sample = 0; sample < count_; ++sample)
        out[unit * stride_ + sample] *= dropout[rows[sample] * hidden];
    }
  }
}

void MlpKernel::backward() {
  for (std::int64_t unit = 0; unit < layers_.back().outputs; ++unit) {
    for (std::int64_t padding = count_; padding < stride_; ++padding) output(padding, unit) = 0;
  }
  for (std::size_t depth = layers_.size(); depth-- > 0;) {
    const MlpLayer& layer = layers_[depth];
    const float* gradient = units_[depth + 1].data();
    add_gradients(layer, gradient, units_[depth].data(), stride_);
    if (depth == 0) break;
    scratch_.resize(units_[depth].size());
    multiply({layer.weight, layer.inputs, layer.outputs, 1, layer.inputs}, nullptr, gradient,
             stride_, scratch_.data());
    deactivate(units_[depth].data(), scratch_.data(), layer.inputs * stride_, tanh_);
  }
}

}  // namespace envserver::core
