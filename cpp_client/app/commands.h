// The commands of agentclient-cpp, once their flags are parsed.
#pragma once

#include <functional>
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
  std::string on_failure = "restart";
  bool rollouts = false;
};

struct EvalFlags {
  std::string run_dir;
  std::int64_t episodes = 10, seed = 0;
  std::optional<bool> deterministic;
  bool best = false;
  std::vector<std::string> log_info;
};

void train(Target target, const TrainFlags& flags);
void eval(Target target, const EvalFlags& flags);

// Evaluates by the agent's settings, in a session of its own that it keeps for the next time.
class Evaluator {
 public:
  // Episode i always starts from `seed + i`, so that the scores can be compared.
  Evaluator(Target target, std::int64_t seed);

  agentclient::VectorEnv& open();
  // An environment's failure costs that episode. `on_failure` may throw, or add to the warning.
  using OnFailure = std::function<std::string(const agentclient::EnvError&)>;
  Evaluation evaluate(agent::Agent& agent, const OnFailure& on_failure = {});

 private:
  Target target_;
  std::int64_t seed_;
  std::optional<agentclient::VectorEnv> env_;
};

std::string describe(const Evaluation& evaluation, const std::vector<std::string>& info_keys);

}  // namespace app
