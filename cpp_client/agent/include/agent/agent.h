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
#include "agent/files.h"
#include "agent/masks.h"
#include "agent/settings.h"

namespace agent {

// An Array for each leaf of the observation space, with a row for each environment concerned.
using Observations = std::vector<Value>;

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
  // in place of samples, one after another. `masks` are for the setting `action_mask`.
  Array act(std::span<const int> envs, std::span<const float> given = {}, const Masks& masks = {});
  // For `VectorEnv::rollout` until the next update, or null for a policy with images or dropout.
  Value network() const;
  std::uint64_t draw_seed();  // For a rollout's samples.
  // What the action led to. `final` is the last observation of a truncated episode, unless that is
  // what the environment's next `observe` will bring.
  void record(int env, double reward, bool terminated, bool truncated,
              const Observations* final = nullptr);
  // The action was no transition: a reset step, or one that a failed worker never took.
  void forget(int env);
  // Ends an episode whose end was never recorded, as if a time limit had.
  void end_episode(int env);

  std::int64_t recorded() const;
  void discard();  // Drops all that is recorded.
  // Learns from all that is recorded. `remaining` is the share of the run to go, for the schedules.
  // Throws RunError for a number that cannot be learnt from, and DivergedError for one of its own.
  Update learn(double remaining);

  // With this probability, each discrete choice is uniform. The gradient allows for that.
  void explore(double epsilon);

  // The action for one observation: the likeliest, or else a sample. It has a generator of its
  // own and records nothing, so it leaves the training as it would have been.
  Array predict(const Observations& observation, bool deterministic, const Masks& mask = {});
  void seed_predictions(std::int64_t seed);

  // The files are the Python learner's. A damaged one, or one for other spaces, is a RunError.
  void save_policy(const std::filesystem::path& path, const About& about = {}) const;
  void load_policy(const std::filesystem::path& path);  // From a checkpoint too.
  void save_checkpoint(const std::filesystem::path& path, const Counters& counters,
                       const std::string& config) const;
  Counters load_checkpoint(const std::filesystem::path& path);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace agent
