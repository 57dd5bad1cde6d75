// A small multilayer perceptron on the CPU, without torch. At these sizes torch spends several
// times as long on dispatch and allocation as on arithmetic. The Python extension and the C++
// learner both compile it.
#pragma once

#include <cstdint>
#include <vector>

namespace envserver::core {

// Views of a layer's tensors. The gradients are needed only for `backward`.
struct MlpLayer {
  std::int64_t inputs, outputs;
  const float *weight, *bias;
  float *weight_gradient, *bias_gradient;
};

class MlpKernel {
 public:
  // As many samples as fit the cache together. Take more in several passes.
  static constexpr std::int64_t kMostSamples = 256;

  MlpKernel(std::vector<MlpLayer> layers, bool tanh);

  // The samples are these rows of `features`, and of `dropout`, which has a factor for each hidden
  // unit and may be null.
  void forward(const float* features, const std::int64_t* rows, std::int64_t count,
               const float* dropout = nullptr);
  std::int64_t width() const { return layers_.back().outputs; }
  float& output(std::int64_t sample, std::int64_t unit) {
    return units_.back()[unit * stride_ + sample];
  }
  // Adds to the layers' gradients, once each output has been overwritten with its own. Not after
  // dropout.
  void backward();

 private:
  std::vector<MlpLayer> layers_;
  bool tanh_;
  std::int64_t count_ = 0, stride_ = 0;
  // Each layer's inputs, and then the outputs. They have a row for each unit and a column for each
  // sample, so that every inner loop runs along the samples, however narrow a layer is.
  std::vector<std::vector<float>> units_;
  std::vector<float> scratch_;
};

}  // namespace envserver::core
