#include "agent/architecture.h"

#include <algorithm>
#include <numeric>

namespace agent {
namespace {

using agentclient::DType;
using agentclient::element_count;
using Kind = Space::Kind;

// The Nature CNN leaves nothing of a smaller image, which is flattened instead.
constexpr std::int64_t kSmallestImage = 36;
constexpr std::int64_t kMostChoices = 1 << 30;

std::int64_t total(const std::vector<std::int64_t>& counts) {
  return std::reduce(counts.begin(), counts.end());
}

bool fits_the_cnn(const Input& input) {
  if (input.shape.size() < (input.channels_last ? 3 : 2) || input.shape.size() > 4 ||
      element_count(input.shape) == 0)
    return false;
  const auto [channels, height, width] = input.image_shape();
  return std::min(height, width) >= kSmallestImage;
}

Input describe_input(const agentclient::Leaf& leaf) {
  const Space& space = leaf.space;
  const bool text_or_int_keys = std::ranges::all_of(leaf.path, [](const Value& key) {
    return std::holds_alternative<std::string>(key.variant()) ||
           std::holds_alternative<std::int64_t>(key.variant());
  });
  if (!space.has_fixed_size() || !text_or_int_keys) {
    throw RunError("the learners cannot read an observation with a " + space.name +
                   " space. They read Box, Discrete, MultiDiscrete and MultiBinary, alone or in a "
                   "Dict or Tuple");
  }
  Input input{leaf.path, "choices", space.shape, 1, false, space.counts, space.starts};
  if (space.kind == Kind::kDiscrete || space.kind == Kind::kMultiDiscrete) return input;
  const bool bytes = space.dtype == DType::of<std::uint8_t>();
  const std::size_t axes = space.shape.size();
  input.scale = bytes && std::ranges::count(space.high, 255) > 0 ? 1.0 / 255 : 1;
  input.channels_last = axes >= 3 && space.shape[axes - 1] < space.shape[axes - 3];
  const bool image = (bytes || axes >= 3) && fits_the_cnn(input);
  input.kind = image ? "image" : "numbers";
  input.channels_last &= image;
  return input;
}

std::vector<double> for_each_element(const std::vector<double>& bounds, const Shape& shape) {
  return bounds.size() == 1 ? std::vector(element_count(shape), bounds[0]) : bounds;
}

template <class Part>
bool has_sound_choices(const Part& part, bool chooses) {
  const std::size_t count = chooses ? element_count(part.shape) : 0;
  return part.counts.size() == count && part.starts.size() == count &&
         std::ranges::all_of(part.counts,
                             [](std::int64_t n) { return n > 0 && n <= kMostChoices; }) &&
         std::ranges::all_of(
             part.starts, [](std::int64_t n) { return n >= -kMostChoices && n <= kMostChoices; });
}

}  // namespace

std::int64_t Input::width() const {
  return kind == "numbers" ? static_cast<std::int64_t>(element_count(shape)) : total(counts);
}

std::array<std::int64_t, 3> Input::image_shape() const {
  const auto sides = shape.end() - (channels_last ? 3 : 2);
  return {static_cast<std::int64_t>(element_count(shape)) / (sides[0] * sides[1]), sides[0],
          sides[1]};
}

std::int64_t Output::width() const {
  return kind == "categorical" ? total(counts) : static_cast<std::int64_t>(element_count(shape));
}

std::int64_t Architecture::width() const {
  std::int64_t sum = 0;
  for (const Input& input : inputs) sum += input.width();
  return sum;
}

std::vector<Input> describe_inputs(const Space& space) {
  std::vector<Input> inputs;
  for (const agentclient::Leaf& leaf : space.leaves()) inputs.push_back(describe_input(leaf));
  if (std::ranges::none_of(inputs,
                           [](const Input& input) { return element_count(input.shape) > 0; })) {
    throw RunError("the observation space is empty, so there is nothing to learn from");
  }
  return inputs;
}

Output describe_output(const Space& space) {
  Output output{"categorical",
                space.shape,
                std::string(space.dtype.name()),
                space.counts,
                space.starts,
                {},
                {}};
  if (space.kind == Kind::kMultiBinary) {
    output.kind = "bernoulli";
  } else if (space.kind == Kind::kBox && space.dtype.kind == 'f' && space.dtype.size > 2) {
    output.kind = "gaussian";
    output.low = for_each_element(space.low, space.shape);
    output.high = for_each_element(space.high, space.shape);
  } else if (space.kind != Kind::kDiscrete && space.kind != Kind::kMultiDiscrete) {
    throw RunError(
        "the learners cannot act in a " + space.name +
        (space.kind == Kind::kBox ? " of " + output.dtype : "") +
        " space. They act in Discrete, MultiDiscrete, MultiBinary and Box of float32 or float64");
  }
  return output;
}

void check(const Architecture& architecture) {
  const Output& output = architecture.output;
  const bool gaussian = output.kind == "gaussian", categorical = output.kind == "categorical";
  const std::size_t bounds = gaussian ? element_count(output.shape) : 0;
  bool sound = (gaussian || categorical || output.kind == "bernoulli") &&
               has_sound_choices(output, categorical) && output.width() > 0 &&
               output.low.size() == bounds && output.high.size() == bounds &&
               (DType::named(output.dtype).kind == 'f') == gaussian &&
               (architecture.activation == "tanh" || architecture.activation == "relu") &&
               architecture.dropout >= 0 && architecture.dropout < 1 &&
               std::ranges::all_of(architecture.hidden, [](std::int64_t size) { return size > 0; });
  for (const Input& input : architecture.inputs) {
    sound = sound && has_sound_choices(input, input.kind == "choices") &&
            (input.kind == "image" ? fits_the_cnn(input)
                                   : input.kind == "numbers" || input.kind == "choices");
  }
  if (architecture.action_mask && !categorical)
    throw RunError("--action-mask is for Discrete and MultiDiscrete actions");
  if (!sound) throw RunError("the spaces or the saved description give no valid network");
}

std::vector<std::string> labels_of(const Space& observation_space, const std::string& id) {
  if (std::ranges::count(describe_inputs(observation_space), "image", &Input::kind) > 0)
    return {id, "pixels", "pixels:" + id};
  return {id};
}

}  // namespace agent
