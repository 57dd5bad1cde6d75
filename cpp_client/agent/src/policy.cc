#include "policy.h"

#include <algorithm>
#include <numbers>
#include <numeric>

namespace agent {
namespace {

// The convolutions of Mnih et al. (2015).
struct Convolution {
  std::int64_t filters, size, stride;
};
constexpr std::array<Convolution, 3> kConvolutions = {{{32, 8, 4}, {64, 4, 2}, {64, 3, 1}}};
constexpr std::int64_t kImageFeatures = 512;
// Beyond this many weights in a layer, torch's own products are the quicker.
constexpr std::int64_t kMostKernelWeights = 1 << 17;

Tensor orthogonal(const Shape& shape, double gain, at::Generator& generator) {
  const Tensor normal = at::randn(shape, generator).flatten(1);
  const bool wide = normal.size(0) < normal.size(1);
  const auto [q, r] = at::linalg_qr(wide ? normal.t() : normal);
  const Tensor uniform = q * r.diagonal().sign();
  return ((wide ? uniform.t() : uniform) * gain).reshape(shape).contiguous();
}

bool is_small(const Layer& layer) { return layer.weight.numel() <= kMostKernelWeights; }

MlpKernel make_kernel(const std::vector<Layer>& layers, bool tanh) {
  std::vector<MlpLayer> views;
  views.reserve(layers.size());
  for (const auto& [weight, bias] : layers) {
    views.push_back({weight.size(1), weight.size(0), weight.data_ptr<float>(),
                     bias.data_ptr<float>(), weight.grad().data_ptr<float>(),
                     bias.grad().data_ptr<float>()});
  }
  return {std::move(views), tanh};
}

std::vector<float> infer(MlpKernel& kernel, std::int64_t width, const Tensor& features,
                         const Tensor& dropout) {
  const std::int64_t count = features.size(0);
  std::vector<float> outputs;
  std::vector<std::int64_t> rows;
  for (std::int64_t first = 0; first < count; first += MlpKernel::kMostSamples) {
    rows.resize(std::min(MlpKernel::kMostSamples, count - first));
    std::iota(rows.begin(), rows.end(), first);
    kernel.forward(features.data_ptr<float>(), rows.data(), std::ssize(rows),
                   dropout.defined() ? dropout.data_ptr<float>() : nullptr);
    for (std::int64_t sample = 0; sample < std::ssize(rows); ++sample) {
      for (std::int64_t unit = 0; unit < width; ++unit)
        outputs.push_back(kernel.output(sample, unit));
    }
  }
  return outputs;
}

}  // namespace

// Makes the policy's tensors with their first values, and enters each under its name.
class Policy::Builder {
 public:
  Builder(Policy& policy, const Settings& settings, at::Generator& generator)
      : policy_(policy), orthogonal_(settings.init == "orthogonal"), generator_(generator) {}

  Tensor parameter(const std::string& name, const Tensor& value) {
    return policy_.state[name] = policy_.parameters[name] =
               value.to(policy_.device).requires_grad_();
  }

  Moments moments(const std::string& name, std::int64_t width) {
    return {policy_.state[name + ".mean"] = at::zeros({width}, at::kDouble),
            policy_.state[name + ".variance"] = at::ones({width}, at::kDouble),
            policy_.state[name + ".count"] = at::zeros({1}, at::kDouble)};
  }

  Layer layer(const std::string& name, const Shape& shape, double gain = std::numbers::sqrt2) {
    const double bound = 1 / std::sqrt(static_cast<double>(agentclient::element_count(shape)) /
                                       static_cast<double>(shape[0]));
    const auto uniform = [&](const Shape& size) {
      return at::empty(size).uniform_(-bound, bound, generator_);
    };
    return {parameter(name + ".weight",
                      orthogonal_ ? orthogonal(shape, gain, generator_) : uniform(shape)),
            parameter(name + ".bias", orthogonal_ ? at::zeros({shape[0]}) : uniform({shape[0]}))};
  }

  Cnn cnn(const std::string& name, const Input& image) {
    Cnn cnn{image.scale, {}};
    auto [channels, height, width] = image.image_shape();
    for (const auto& [filters, size, stride] : kConvolutions) {
      cnn.layers.push_back(layer(name + ".convs." + std::to_string(cnn.layers.size()),
                                 {filters, channels, size, size}));
      channels = filters;
      height = (height - size) / stride + 1;
      width = (width - size) / stride + 1;
    }
    cnn.layers.push_back(layer(name + ".dense", {kImageFeatures, channels * height * width}));
    return cnn;
  }

  std::vector<Layer> mlp(const std::string& name, std::int64_t inputs, std::int64_t outputs,
                         double last_gain) {
    std::vector<Layer> layers;
    for (const std::int64_t size : policy_.architecture.hidden) {
      layers.push_back(
          layer(name + "." + std::to_string(layers.size()), {size, std::exchange(inputs, size)}));
    }
    layers.push_back(
        layer(name + "." + std::to_string(layers.size()), {outputs, inputs}, last_gain));
    return layers;
  }

 private:
  Policy& policy_;
  bool orthogonal_;
  at::Generator& generator_;
};

Policy::Policy(Architecture described, const Settings& settings, at::Device device,
               at::Generator& generator)
    : architecture(std::move(described)), device(device), head(architecture.output) {
  Builder build(*this, settings, generator);
  observation_moments = build.moments("observation_moments", architecture.width());
  return_moments = build.moments("return_moments", 1);
  for (const Input& input : architecture.inputs) {
    if (input.kind == "image")
      images_.push_back(build.cnn("images." + std::to_string(images_.size()), input));
  }
  const std::int64_t features = architecture.width() + kImageFeatures * std::ssize(images_);
  actor = build.mlp("actor", features, architecture.output.width(), 0.01);
  if (architecture.critic) critic = build.mlp("critic", features, 1, 1);
  if (architecture.output.kind == "gaussian") {
    head.log_std =
        build.parameter("head.log_std", at::full({head.elements()}, settings.log_std, at::kFloat));
  }
  join_parameters();
  if (device.is_cpu() && images_.empty() && std::ranges::all_of(actor, is_small)) {
    actor_kernel = make_kernel(actor, architecture.activation == "tanh");
    if (architecture.critic) critic_kernel = make_kernel(critic, architecture.activation == "tanh");
  }
  refresh();
}

void Policy::join_parameters() {
  Tensors flat;
  for (const auto& [name, parameter] : parameters) flat.push_back(parameter.detach().flatten());
  weights = at::cat(flat);
  gradient = at::zeros_like(weights);
  for (const auto& [name, view] : split(weights)) parameters.at(name).set_data(view);
  for (const auto& [name, view] : split(gradient)) parameters.at(name).mutable_grad() = view;
}

std::map<std::string, Tensor> Policy::split(const Tensor& vector) const {
  std::map<std::string, Tensor> views;
  std::int64_t used = 0;
  for (const auto& [name, parameter] : parameters) {
    views[name] = vector.narrow(0, used, parameter.numel()).view(parameter.sizes());
    used += parameter.numel();
  }
  return views;
}

void Policy::refresh() {
  if (head.log_std.defined()) head.spread = to_vector(head.log_std.detach().exp());
  const Tensor inverse_std = observation_moments.inverse_std();
  mean_.clear();
  inverse_std_.clear();
  for (const Input& input : architecture.inputs) {
    // One-hot columns stay as they are, or a rare choice would become a huge number.
    const bool numbers = input.kind == "numbers";
    for (std::int64_t left = input.width(); left > 0; --left) {
      const std::size_t column = mean_.size();
      mean_.push_back(
          numbers ? static_cast<float>(observation_moments.mean.data_ptr<double>()[column]) : 0);
      inverse_std_.push_back(numbers ? static_cast<float>(inverse_std.data_ptr<double>()[column])
                                     : 1);
    }
  }
}

Tensors Policy::prepare(Tensors observations) const {
  if (architecture.normalize_observations) {
    float* value = observations[0].data_ptr<float>();
    for (std::int64_t row = 0; row < observations[0].size(0); ++row) {
      for (std::size_t column = 0; column < mean_.size(); ++column, ++value) {
        *value = std::clamp<float>((*value - mean_[column]) * inverse_std_[column], -kClip, kClip);
      }
    }
  }
  for (Tensor& each : observations) each = each.to(device);
  return observations;
}

Tensor Policy::features(const Tensors& observations) const {
  Tensors parts = {observations[0]};
  for (const auto& [scale, layers] : images_) {
    Tensor image = observations[parts.size()].to(at::kFloat);
    for (std::size_t i = 0; i < kConvolutions.size(); ++i) {
      // Scaling the few weights costs nothing, where scaling the images is a pass over them all.
      const Tensor weight = i == 0 ? layers[i].weight * scale : layers[i].weight;
      image = at::conv2d(image, weight, layers[i].bias, kConvolutions[i].stride).relu_();
    }
    parts.push_back(at::linear(image.flatten(1), layers.back().weight, layers.back().bias).relu());
  }
  return parts.size() == 1 ? parts[0] : at::cat(parts, 1);
}

Tensor Policy::mlp(const std::vector<Layer>& layers, Tensor features, const Tensor& dropout) const {
  std::int64_t masked = 0;
  for (const auto& [weight, bias] : std::span(layers).first(layers.size() - 1)) {
    features = at::linear(features, weight, bias);
    features = architecture.activation == "tanh" ? features.tanh() : features.relu();
    if (dropout.defined()) features = features * dropout.narrow(1, masked, bias.size(0));
    masked += bias.size(0);
  }
  return at::linear(features, layers.back().weight, layers.back().bias);
}

Tensor Policy::outputs(const Tensor& features, const Tensor& dropout) const {
  return mlp(actor, features, dropout);
}

Tensor Policy::values(const Tensor& features) const { return mlp(critic, features, {}).squeeze(1); }

std::vector<float> Policy::infer_outputs(const Tensor& features, const Tensor& dropout) {
  if (actor_kernel) return infer(*actor_kernel, actor.back().bias.size(0), features, dropout);
  return to_vector(outputs(features, dropout.defined() ? dropout.to(device) : dropout));
}

std::vector<float> Policy::infer_values(const Tensor& features) {
  return critic_kernel ? infer(*critic_kernel, 1, features, {}) : to_vector(values(features));
}

Value Policy::network() const {
  if (has_images() || architecture.dropout > 0) return {};
  const auto array = [](const Tensor& tensor) {
    return Array::of(to_vector(tensor), tensor.sizes().vec());
  };
  Value::List layers;
  for (const auto& [weight, bias] : actor)
    layers.emplace_back(Value::List{array(weight), array(bias)});
  const Value normalization = Value::List{Array::of(mean_), Array::of(inverse_std_)};
  return Value::List{layers, architecture.activation == "tanh",
                     architecture.normalize_observations ? normalization : Value(),
                     head.log_std.defined() ? Array::of(head.spread) : Value(),
                     architecture.action_mask};
}

// A sum is finite only if all its terms are.
bool Policy::is_finite() const {
  return std::ranges::all_of(state, [](const auto& entry) {
    return std::isfinite(entry.second.detach().sum().template item<double>());
  });
}

Tensor Policy::dropout_masks(std::int64_t count, at::Generator& generator) const {
  const double rate = architecture.dropout;
  const std::int64_t units = std::reduce(architecture.hidden.begin(), architecture.hidden.end());
  if (rate == 0 || units == 0) return {};
  return at::rand({count, units}, generator).ge_(rate).div_(1 - rate);
}

}  // namespace agent
