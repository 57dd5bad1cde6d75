// The classes of nativerl, which feed an agent from a loop in Python.
#pragma once

#include <pybind11/stl/filesystem.h>

#include <algorithm>
#include <numeric>

#include "conversions.h"

namespace nativerl {

inline agent::Settings resolve_settings(const Space& observation_space, const std::string& env_id,
                                        Value::Map chosen, const py::kwargs& given) {
  if (!given.contains("steps")) {  // Without a budget, there is nothing to anneal over.
    chosen.insert(chosen.end(), {{"anneal_learning_rate", false}, {"anneal_clip_range", false}});
  }
  for (const auto& [key, value] : given) {
    if (!value.is_none()) chosen.emplace_back(to_value(key), to_value(value));
  }
  return agent::resolve(agent::labels_of(observation_space, env_id), chosen);
}

// What the two wrappers share.
class Wrapper {
 public:
  py::object predict(const py::object& observation, bool deterministic, const py::object& mask) {
    const agent::Observations leaves = read(observation);
    return to_action(agent().predict(leaves, deterministic, masks(leaves, mask)));
  }
  void save(const std::filesystem::path& path) { agent().save_policy(path); }
  void load(const std::filesystem::path& path) { agent().load_policy(path); }

  std::int64_t steps = 0;

 protected:
  Wrapper(const Space& observations, const py::object& actions, const std::string& env_id,
          Value::Map chosen, const py::kwargs& given)
      : agent_(observations, to_space(actions),
               resolve_settings(observations, env_id, std::move(chosen), given)),
        all_(agent_.settings().num_envs) {
    std::iota(all_.begin(), all_.end(), 0);
  }

  agent::Agent& agent() {
    if (learning_) throw std::runtime_error("another thread is using this agent");
    return agent_;
  }

  agent::Observations read(const py::object& given, std::optional<std::int64_t> rows = {}) const {
    return to_observations(agent_.architecture().inputs, given, rows);
  }

  // Those that are given, or else those in the observations. An environment that is `resetting`
  // takes no action, so its mask may be anything.
  agent::Masks masks(const agent::Observations& leaves, const py::object& given,
                     const std::vector<bool>& resetting = {}) const {
    const agent::Architecture& architecture = agent_.architecture();
    if (given.is_none() && !architecture.action_mask) return {};
    if (given.is_none() && !agent::observes_mask(architecture))
      throw py::value_error("this agent has the setting action_mask, so give it action_mask=");
    const std::size_t count = std::max<std::size_t>(resetting.size(), 1);
    if (!given.is_none() && !resetting.empty() && py::len(given) != count)
      throw py::value_error("expected a mask for each environment");
    agent::Masks all;
    for (std::size_t row = 0; row < count; ++row) {
      agent::Masks mask(architecture.output.width(), 1);
      if (resetting.empty() || !resetting[row]) {
        const Value found = given.is_none() ? agent::observed_mask(architecture, leaves, row, count)
                            : resetting.empty() ? to_mask(given)
                                                : to_mask(given[py::int_(row)]);
        mask = agent::read_mask(found, architecture.output,
                                "the mask of environment " + std::to_string(row));
      }
      all.insert(all.end(), mask.begin(), mask.end());
    }
    return all;
  }

  const std::vector<int>& all() const { return all_; }

  agent::Update learn() {
    const auto before = static_cast<double>(steps - agent().recorded());
    const double remaining =
        std::max(1 - before / static_cast<double>(agent_.settings().steps), 0.0);
    learning_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> until_done(&learning_,
                                                            [](bool* flag) { *flag = false; });
    const py::gil_scoped_release release;  // Autograd refuses to run under the GIL.
    return agent_.learn(remaining);
  }

  void learn_if_rollout_is_full() {
    const agent::Settings& settings = agent().settings();
    if (settings.algo == "ppo" && agent_.recorded() >= settings.rollout_steps * settings.num_envs)
      learn();
  }

 private:
  agent::Agent agent_;
  std::vector<int> all_;
  bool learning_ = false;
};

class RLWrapper : public Wrapper {
 public:
  RLWrapper(const py::object& observations, const py::object& actions, const std::string& algo,
            const std::string& env_id, double epsilon, double epsilon_decay, double epsilon_min,
            const py::kwargs& settings)
      : Wrapper(to_space(observations), actions, env_id,
                {{"algo", algo},
                 {"recipe", algo == "reinforce" ? "classic" : "tuned"},
                 {"num_envs", 1}},
                settings),
        epsilon(epsilon),
        decay_(epsilon_decay),
        floor_(std::min(epsilon_min, epsilon)) {
    if (all().size() != 1) throw py::value_error("for several environments, use VectorRLWrapper");
    if (!(decay_ >= 0 && decay_ <= 1 && floor_ >= 0))
      throw py::value_error("epsilon_decay and epsilon_min are from 0 to 1");
    agent().explore(epsilon);
  }

  void reset(const py::object& observation) {
    read(observation);
    agent().forget(0);
  }

  py::object act(const py::object& observation, const py::object& mask) {
    const agent::Observations leaves = read(observation);
    const agent::Masks allowed = masks(leaves, mask);
    agent().observe(all(), leaves);
    learn_if_rollout_is_full();
    return to_action(agent().act(all(), {}, allowed));
  }

  void update(double reward, const py::object& done, const py::object& truncated,
              const py::object& final_obs) {
    const bool cut_off = py::bool_(truncated);
    const agent::Observations final = final_obs.is_none() ? agent::Observations() : read(final_obs);
    agent().record(0, reward, py::bool_(done) && !cut_off, cut_off,
                   final.empty() ? nullptr : &final);
    if (cut_off) agent().end_episode(0);
    ++steps;
  }

  void episode_finish() {
    agent().end_episode(0);
    if (agent().settings().algo == "reinforce") learn();
    agent().explore(epsilon = std::max(epsilon * decay_, floor_));
  }

  double epsilon;

 private:
  double decay_, floor_;
};

class VectorRLWrapper : public Wrapper {
 public:
  VectorRLWrapper(const py::object& observations, const py::object& actions, std::int64_t num_envs,
                  const std::string& env_id, const py::kwargs& settings)
      : Wrapper(to_space(observations), actions, env_id, {{"num_envs", num_envs}}, settings),
        resetting_(all().size()) {}

  py::array act(const py::object& observations, const py::object& mask) {
    if (agent().settings().algo != "ppo") throw py::value_error("VectorRLWrapper is for PPO");
    const agent::Observations leaves = read(observations, std::ssize(all()));
    const agent::Masks allowed = masks(leaves, mask, resetting_);
    agent().observe(all(), leaves);
    learn_if_rollout_is_full();
    return to_numpy(agent().act(all(), {}, allowed));
  }

  void reset() {
    for (const int env : all()) agent().forget(env);
    std::fill(resetting_.begin(), resetting_.end(), false);
  }

  void update(const Contiguous<double>& rewards, const Contiguous<bool>& terminated,
              const Contiguous<bool>& truncated, const py::object& infos) {
    for (const py::array& each : std::initializer_list<py::array>{rewards, terminated, truncated}) {
      if (each.ndim() != 1 || each.size() != std::ssize(all()))
        throw py::value_error("expected a reward and two flags for each environment");
    }
    const bool same_step = !infos.is_none() && infos.contains("final_obs");
    for (const int env : all()) {
      if (resetting_[env]) {
        agent().forget(env);
      } else {
        const bool needs_final = same_step && truncated.at(env) && !terminated.at(env);
        const agent::Observations final =
            needs_final ? read(infos["final_obs"][py::int_(env)]) : agent::Observations();
        agent().record(env, rewards.at(env), terminated.at(env), truncated.at(env),
                       needs_final ? &final : nullptr);
        ++steps;
      }
      resetting_[env] = !same_step && (terminated.at(env) || truncated.at(env));
    }
  }

 private:
  std::vector<bool> resetting_;
};

}  // namespace nativerl
