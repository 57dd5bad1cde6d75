// What network the spaces call for. It mirrors agentclient/learn/networks/architecture.py.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "agent/settings.h"
#include "agentclient/space.h"

namespace agent {

using agentclient::Array;
using agentclient::Shape;
using agentclient::Space;

// One leaf of the observation.
struct Input {
  std::vector<Value> path;
  std::string kind;  // "numbers", "choices" or "image".
  Shape shape;
  double scale = 1;
  bool channels_last = false;
  std::vector<std::int64_t> counts, starts;

  std::int64_t width() const;                       // Its share of the observation vector.
  std::array<std::int64_t, 3> image_shape() const;  // Channels, height and width.
  bool operator==(const Input&) const = default;
};

// The action.
struct Output {
  std::string kind;  // "categorical", "bernoulli" or "gaussian".
  Shape shape;
  std::string dtype;
  std::vector<std::int64_t> counts, starts;
  std::vector<double> low, high;

  std::int64_t width() const;  // Of the actor's outputs.
  bool operator==(const Output&) const = default;
};

struct Architecture {
  std::vector<Input> inputs;
  Output output;
  std::vector<std::int64_t> hidden;
  std::string activation;
  double dropout = 0;
  bool critic = false, normalize_observations = false;
  bool action_mask = false;  // It is trained with masks, and needs them to act.

  std::int64_t width() const;  // Of the observation vector.
  bool operator==(const Architecture&) const = default;
};

// These throw RunError, naming any space that the learners cannot use.
std::vector<Input> describe_inputs(const Space& space);
Output describe_output(const Space& space);
// Throws RunError unless the parts agree, as those from a file might not.
void check(const Architecture& architecture);

// The labels by which presets know an environment with this Gymnasium id.
std::vector<std::string> labels_of(const Space& observation_space, const std::string& id);

}  // namespace agent
