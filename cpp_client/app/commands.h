// The commands of agentclient-cpp, once their flags are parsed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run.h"

namespace app {

// Which servers, and how to reach them.
struct Target {
  std::vector<std::string> addresses;  // As the user gave them.
  agentclient::Options options;
  std::vector<std::string> present;  // Those that answered `find`.

  // Chooses among the server's environments, and has `options` open that one as a learner wants it.
  agentclient::Environment find(const std::string& recorded_name);
};

struct TrainFlags {
  Value::Map settings;
  std::string config, out, resume;
};

struct EvalFlags {
  std::string run_dir;
  std::int64_t episodes = 10, seed = 0;
  std::optional<bool> deterministic;
};

void train(Target target, const TrainFlags& flags);
void eval(Target target, const EvalFlags& flags);

// Episode i starts from `seed + i`.
Evaluation evaluate(Target target, agent::Agent& agent, std::int64_t episodes, std::int64_t seed,
                    bool deterministic);
std::string describe(const Evaluation& evaluation);

}  // namespace app
