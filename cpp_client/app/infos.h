// The values that `log_info` names, as in agentclient/learn/collecting/infos.py.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "agentclient/value.h"

namespace app {

using agentclient::Value;

// A value for each key. It is empty for an info without a number there.
using InfoValues = std::vector<std::optional<double>>;

struct Episode {
  std::int64_t step = 0;  // The run's transitions when it ended.
  int env = 0;
  double total_reward = 0;
  std::int64_t length = 0;
  InfoValues info = {};
};

// Warns once for each key that it finds no number for.
class InfoReader {
 public:
  explicit InfoReader(std::vector<std::string> keys) : keys_(std::move(keys)) {}
  InfoValues read(const Value& info);

 private:
  std::vector<std::string> keys_;
  static inline std::set<std::string> warned_;  // By training and its evaluations together.
};

// Each over the episodes that have it.
InfoValues info_means(std::size_t keys, std::span<const Episode> episodes);
// Each key and its mean, with `separator` before it.
std::string describe_means(const std::vector<std::string>& keys, const InfoValues& means,
                           const char* separator);

}  // namespace app
