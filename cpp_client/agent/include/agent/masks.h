// Action masks, as in agentclient/learn/collecting/masks.py.
#pragma once

#include <string>
#include <vector>

#include "agent/architecture.h"

namespace agent {

// For each of some environments, a flag for each choice: 1 if it is allowed. The choices of a
// MultiDiscrete space's elements lie end to end.
using Masks = std::vector<std::uint8_t>;

inline constexpr const char* kMaskKey = "action_mask";

// The numbers in any nesting of arrays and lists. Throws std::invalid_argument for anything else.
void flatten(const Value& value, std::vector<double>& numbers);

// Throws RunError, which starts with `whose`, unless `given` is a mask that allows an action.
Masks read_mask(const Value& given, const Output& output, const std::string& whose);

bool observes_mask(const Architecture& architecture);
// The "action_mask" entry of one of the `count` observations in these leaves.
Value observed_mask(const Architecture& architecture, const std::vector<Value>& observations,
                    std::size_t row, std::size_t count);

}  // namespace agent
