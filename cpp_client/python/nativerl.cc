// The in-process alternative: Python owns the environment, and C++ the agent. See docs/cpp.md.
#include <pybind11/stl/filesystem.h>

#include <algorithm>
#include <numeric>

#include "conversions.h"

namespace nativerl {
namespace {

agent::Settings settle(const Space& observation_space, const std::string& env_id, Value::Map chosen,
                       const py::kwargs& given) {
  if (!given.contains("steps")) {  // Without a budget, there is nothing to anneal over.
    chosen.insert(chosen.end(), {{"anneal_learning_rate", false}, {"anneal_clip_range", false}});
  }
  for (const auto& [key, value] : given) {
    if (!value.is_none()) chosen.emplace_back(to_value(key), to_value(value));
  }
  std::vector<std::string> labels = agent::labels_of(observation_space);
  labels.push_back(env_id);
  return agent::resolve(labels, chosen);
}

// What the two wrappers share.
class Wrapper {
 public:
  py::object predict(const py::object& observation, bool deterministic) {
    return to_action(agent().predict(read(observation), deterministic));
  }
  void save(const std::filesystem::path& path) { agent().save_policy(path); }
  void load(const std::filesystem::path& path) { agent().load_policy(path); }

  std::int64_t steps = 0;

 protected:
  Wrapper(const Space& observations, const py::object& actions, const std::string& env_id,
          Value::Map chosen, const py::kwargs& given)
      : agent_(observations, to_space(actions),
               settle(observations, env_id, std::move(chosen), given)),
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

  py::object act(const py::object& observation) {
    agent().observe(all(), read(observation));
    learn_if_rollout_is_full();
    return to_action(agent().act(all()));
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

  py::array act(const py::object& observations) {
    if (agent().settings().algo != "ppo") throw py::value_error("VectorRLWrapper is for PPO");
    agent().observe(all(), read(observations, std::ssize(all())));
    learn_if_rollout_is_full();
    return to_numpy(agent().act(all()));
  }

  void reset() {
    for (const int env : all()) agent().forget(env);
    std::fill(resetting_.begin(), resetting_.end(), false);
  }

  void update(const Plain<double>& rewards, const Plain<bool>& terminated,
              const Plain<bool>& truncated, const py::object& infos) {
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

  // For the tests that give this agent and the Python learner the same batch.
  void replay(const py::object& observations, const py::object& raw_actions) {
    agent().observe(all(), read(observations, std::ssize(all())));
    agent().act(all(), to_vector<float>(raw_actions));
  }

  py::dict learn_now(const py::object& observations) {
    agent().observe(all(), read(observations, std::ssize(all())));
    const agent::Update update = learn();
    py::dict result = py::cast(update.statistics);
    result["outputs"] = update.outputs;
    result["advantages"] = update.advantages;
    return result;
  }

 private:
  std::vector<bool> resetting_;
};

}  // namespace

PYBIND11_MODULE(nativerl, module) {
  using namespace py::literals;
  module.doc() = "agentclient-cpp's REINFORCE and PPO, for environments in this Python process.";

  py::class_<Wrapper>(module, "_Wrapper")
      .def("predict", &Wrapper::predict, "obs"_a, "deterministic"_a = true,
           "The action for one observation. Records nothing.")
      .def("save", &Wrapper::save, "path"_a, "Write a policy.safetensors.")
      .def("load", &Wrapper::load, "path"_a,
           "Take the weights of a policy of the same architecture.")
      .def_readonly("steps", &Wrapper::steps, "Transitions so far.");

  py::class_<RLWrapper, Wrapper>(module, "RLWrapper", "An agent for one environment.")
      .def(py::init<py::object, py::object, std::string, std::string, double, double, double,
                    py::kwargs>(),
           "observation_desc"_a, "action_desc"_a, py::kw_only(), "algo"_a = "reinforce",
           "env_id"_a = "", "epsilon"_a = 0.0, "epsilon_decay"_a = 0.99, "epsilon_min"_a = 0.0)
      .def("reset", &RLWrapper::reset, "obs"_a, "Begin an episode.")
      .def("act", &RLWrapper::act, "obs"_a, "Sample an action.")
      .def("update", &RLWrapper::update, "reward"_a, "done"_a, py::kw_only(), "truncated"_a = false,
           "final_obs"_a = py::none(), "Tell what the last action led to.")
      .def("episode_finish", &RLWrapper::episode_finish, "End an episode. REINFORCE learns here.")
      .def_readonly("epsilon", &RLWrapper::epsilon, "The present chance of a uniform action.");

  py::class_<VectorRLWrapper, Wrapper>(module, "VectorRLWrapper", "PPO for a Gymnasium vector.")
      .def(py::init<py::object, py::object, std::int64_t, std::string, py::kwargs>(),
           "observation_desc"_a, "action_desc"_a, "num_envs"_a, py::kw_only(), "env_id"_a = "")
      .def("reset", &VectorRLWrapper::reset, "Call this if you reset the vector in mid-run.")
      .def("act", &VectorRLWrapper::act, "obs"_a, "Sample an action for each environment.")
      .def("update", &VectorRLWrapper::update, "rewards"_a, "terminated"_a, "truncated"_a,
           "infos"_a, "Tell what the vector's step returned.")
      .def("_replay", &VectorRLWrapper::replay)
      .def("_learn_now", &VectorRLWrapper::learn_now);
}

}  // namespace nativerl
