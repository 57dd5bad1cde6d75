// The model: normaliser, image encoders, actor, critic and action head.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "heads.h"
#include "mlp_kernel.h"
#include "moments.h"

namespace agent {

using envserver::core::MlpKernel;
using envserver::core::MlpLayer;

struct Layer {
  Tensor weight, bias;
};

class Policy {
 public:
  Policy(Architecture architecture, const Settings& settings, at::Device device,
         at::Generator& generator);

  // Normalises the vector in place, by the moments at the last `refresh`, and moves to the device.
  Tensors prepare(Tensors observations) const;
  void refresh();

  Tensor features(const Tensors& observations) const;
  Tensor outputs(const Tensor& features, const Tensor& dropout = {}) const;
  Tensor values(const Tensor& features) const;
  // The same two, on the CPU and without a gradient. For small MLPs they are much the quicker.
  std::vector<float> infer_outputs(const Tensor& features, const Tensor& dropout = {});
  std::vector<float> infer_values(const Tensor& features);
  // Views of a vector that is laid out as `weights`, by the parameters' names.
  std::map<std::string, Tensor> split(const Tensor& vector) const;
  // As envserver/policy/network.py reads it, or null if workers cannot act by it.
  Value network() const;
  bool has_images() const { return !images_.empty(); }
  bool is_finite() const;
  // Drawn when acting and kept, so that the update sees the very network that acted. On the CPU.
  Tensor dropout_masks(std::int64_t count, at::Generator& generator) const;

  const Architecture architecture;
  const at::Device device;
  std::vector<Layer> actor, critic;
  // Views of the two, if they are small and are all that there is, on the CPU.
  std::optional<MlpKernel> actor_kernel, critic_kernel;
  Head head;
  Moments observation_moments, return_moments;
  // By the names that the Python learner gives them.
  std::map<std::string, Tensor> state, parameters;
  // The parameters are views of the first, in the order of their names, and their `grad`s of the
  // second.
  Tensor weights, gradient;

 private:
  struct Cnn {
    double scale;
    std::vector<Layer> layers;
  };
  class Builder;

  void join_parameters();
  Tensor mlp(const std::vector<Layer>& layers, Tensor features, const Tensor& dropout) const;

  std::vector<Cnn> images_;
  std::vector<float> mean_, inverse_std_;
};

}  // namespace agent
