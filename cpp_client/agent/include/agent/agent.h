// REINFORCE and PPO on LibTorch. Whoever owns the environments calls, for each step of each:
// `observe`, `act`, and `record` (or `forget`); and `learn` when it has recorded enough.
//
// No torch type appears here, because torch's headers bring their own protobuf, fmt and pybind11.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "agent/architecture.h"
#include "agent/settings.h"

namespace agent {

// An Array for each leaf of the observation space, with a row for each environment concerned.
using Observations = std::vector<Value>;

// How far a run has come.
struct Counters {
  std::int64_t steps = 0, episodes = 0;
  double seconds = 0;
  std::int64_t restarts = 0;
};

struct Update {
  std::map<std::string, double> statistics;
  // For each transition, one environment's after another's: the actor's outputs before the update,
  // and the advantage (for REINFORCE, the return).
  std::vector<float> outputs;
  std::vector<double> advantages;
};

class Agent {
 public:
  Agent(const Space& observation_space, const Space& action_space, const Settings& settings);
  Agent(Agent&&) noexcept;
  ~Agent();

  const Settings& settings() const;
  const Architecture& architecture() const;

  void observe(std::span<const int> envs, const Observations& observations);
  // Samples an action for each environment's latest observation. `given` has raw actions to use
  // in place of samples, one after another.
  Array act(std::span<const int> envs, std::span<const float> given = {});
  // What the action led to. `final` is the last observation of a truncated episode, unless that is
  // what the environment's next `observe` will bring.
  void record(int env, double reward, bool terminated, bool truncated,
              const Observations* final = nullptr);
  // The action was no transition: a reset step, or one that a failed worker never took.
  void forget(int env);
  // Ends an episode whose end was never recorded, as if a time limit had.
  void end_episode(int env);

  std::int64_t recorded() const;
  // Learns from all that is recorded. `remaining` is the share of the run to go, for the schedules.
  Update learn(double remaining);

  // With this probability, each discrete choice is uniform. The gradient allows for that.
  void explore(double epsilon);

  // The action for one observation: the likeliest, or else a sample. Records nothing.
  Array predict(const Observations& observation, bool deterministic);

  // The files are the Python learner's. A damaged one, or one for other spaces, is a RunError.
  void save_policy(const std::filesystem::path& path) const;
  void load_policy(const std::filesystem::path& path);
  void save_checkpoint(const std::filesystem::path& path, const Counters& counters) const;
  Counters load_checkpoint(const std::filesystem::path& path);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// Whatever happens, `path` holds all of its old contents or all of the new.
void write_atomically(const std::filesystem::path& path, std::string_view data);

// The version of a run directory and of every file in it.
inline constexpr int kFormat = 1;
void check_format(std::int64_t found);

}  // namespace agent
