// A Gymnasium space.
#pragma once

#include <string>
#include <vector>

#include "agentclient/array.h"
#include "agentclient/value.h"

namespace agentclient {

struct Leaf;

struct Space {
  // kOther is any space whose values vary in size, such as Text or Graph.
  enum class Kind { kBox, kDiscrete, kMultiDiscrete, kMultiBinary, kTuple, kDict, kOther };

  Kind kind = Kind::kOther;
  std::string name;  // Of its class in Python, for messages.
  DType dtype;
  Shape shape;
  std::vector<double> low, high;             // Of a Box: one for each element, or one for all.
  std::vector<std::int64_t> counts, starts;  // Of the discrete kinds: one for each element.
  std::vector<Value> keys;                   // Of a Dict or a Tuple: one for each child.
  std::vector<Space> children;

  bool has_fixed_size() const { return kind <= Kind::kMultiBinary; }
  // Depth first. A space that is no Dict or Tuple is its own one leaf.
  std::vector<Leaf> leaves() const;
};

struct Leaf {
  std::vector<Value> path;
  Space space;

  // This leaf's part of one whole observation. Throws std::invalid_argument if it is missing.
  const Value& pick(const Value& whole) const;
};

}  // namespace agentclient
