#include "agent/agent.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>

#include <random>

#include "learner.h"
#include "storage.h"

namespace agent {
namespace {

constexpr std::int64_t kNoiseRows = 1024;  // Drawn at a time.

at::Device choose_device(const std::string& name) {
  const std::size_t gpus = at::hasCUDA() ? at::getNumGPUs() : 0;
  if (name == "cpu" || (name == "auto" && gpus == 0)) return at::kCPU;
  for (std::size_t index = 0; index < gpus; ++index) {
    if (name == "auto" || name == "cuda" || name == "cuda:" + std::to_string(index)) {
      return {at::kCUDA, static_cast<at::DeviceIndex>(index)};
    }
  }
  throw RunError("LibTorch has no such device here; it has the cpu and " + std::to_string(gpus) +
                 " GPUs");
}

Architecture architecture_for(const Space& observation_space, const Space& action_space,
                              const Settings& settings) {
  Architecture architecture{describe_inputs(observation_space),
                            describe_output(action_space),
                            settings.hidden,
                            settings.activation,
                            settings.dropout,
                            settings.algo == "ppo",
                            settings.normalize_observations};
  check(architecture);
  return architecture;
}

Array to_array(const Tensor& tensor) {
  const Tensor plain = tensor.detach().cpu().contiguous();
  const agentclient::DType dtype{plain.is_floating_point() ? 'f' : 'u',
                                 static_cast<std::size_t>(plain.element_size())};
  return {dtype,
          plain.sizes().vec(),
          {static_cast<const std::byte*>(plain.data_ptr()), plain.nbytes()}};
}

void store(const std::filesystem::path& path, Stored stored,
           const std::map<std::string, Tensor>& tensors) {
  for (const auto& [name, tensor] : tensors) stored.tensors.emplace(name, to_array(tensor));
  save(path, stored);
}

// Checks every tensor before it changes any.
void restore(const std::filesystem::path& path, const Stored& stored,
             const std::map<std::string, Tensor>& tensors) {
  for (const auto& [name, tensor] : tensors) {
    const auto found = stored.tensors.find(name);
    const Array expected = to_array(tensor);
    if (found == stored.tensors.end() || found->second.shape() != expected.shape() ||
        found->second.dtype() != expected.dtype()) {
      throw RunError(path.string() + " does not fit its network at " + name);
    }
  }
  const at::NoGradGuard no_grad;
  for (const auto& [name, tensor] : tensors) {
    const Tensor staged = at::empty(tensor.sizes(), tensor.scalar_type());
    std::ranges::copy(stored.tensors.at(name).bytes(), static_cast<std::byte*>(staged.data_ptr()));
    tensor.copy_(staged);
  }
}

}  // namespace

// The count is the whole process's, and too slow to change at every action. So an agent holds it
// for as long as it lives. With a thread for each core, acting would fight the environments for
// them.
class ThreadCount {
 public:
  explicit ThreadCount(std::int64_t count) : changed_(set(static_cast<int>(count))) {}
  ~ThreadCount() {
    if (changed_) set(before_);
  }

 private:
  static bool set(int count) {
    if (count == 0 || count == at::get_num_threads()) return false;
    at::set_num_threads(count);
    return true;
  }

  int before_ = at::get_num_threads();
  bool changed_;
};

struct Agent::Parts {
  Parts(const Space& observation_space, const Space& action_space, const Settings& given)
      : settings(given),
        threads(given.threads),
        generator(at::make_generator<at::CPUGeneratorImpl>(given.seed)),
        policy(architecture_for(observation_space, action_space, settings), settings,
               choose_device(settings.device), generator),
        learner(policy, settings, generator),
        rollout(policy.architecture, settings.num_envs),
        explorer(given.seed) {}

  // Raw actions for a batch of observations.
  std::vector<float> choose(Tensors observations, const Tensor& dropout, bool sample) {
    const std::int64_t count = observations[0].size(0);
    const Tensor features = policy.features(policy.prepare(std::move(observations)));
    const Tensor outputs =
        policy.outputs(features, dropout.defined() ? dropout.to(policy.device) : dropout);
    return to_vector(policy.head.choose(outputs, sample ? next_noise(count) : Tensor()));
  }

  Tensor next_noise(std::int64_t count) {
    if (!noise.defined() || noise_used + count > noise.size(0)) {
      noise = policy.head.noise(kNoiseRows + count, generator).to(policy.device);
      noise_used = 0;
    }
    return noise.narrow(0, std::exchange(noise_used, noise_used + count), count);
  }

  std::map<std::string, Tensor> training_state() const {
    std::map<std::string, Tensor> state = learner.adam_state;
    for (const auto& [name, tensor] : policy.state) state["policy." + name] = tensor;
    state["generator"] = generator.get_state();
    return state;
  }

  Stored open(const std::filesystem::path& path) const {
    Stored stored = load(path);
    if (stored.architecture != policy.architecture) {
      throw RunError(path.string() + " holds a network for other spaces or settings than these");
    }
    return stored;
  }

  Settings settings;
  ThreadCount threads;
  at::Generator generator;  // Our own: torch::manual_seed would reseed a Python program's too.
  Policy policy;
  Learner learner;
  Rollout rollout;
  Tensor noise;
  std::int64_t noise_used = 0;
  double epsilon = 0;
  std::mt19937_64 explorer;
};

Agent::Agent(const Space& observation_space, const Space& action_space, const Settings& settings)
    : parts_(std::make_unique<Parts>(observation_space, action_space, settings)) {}
Agent::Agent(Agent&&) noexcept = default;
Agent::~Agent() = default;

const Settings& Agent::settings() const { return parts_->settings; }
const Architecture& Agent::architecture() const { return parts_->policy.architecture; }

void Agent::observe(std::span<const int> envs, const Observations& observations) {
  parts_->rollout.observe(envs, observations);
}

Array Agent::act(std::span<const int> envs, std::span<const float> given) {
  Parts& parts = *parts_;
  const c10::InferenceMode inference;
  const Tensor dropout = parts.policy.dropout_masks(std::ssize(envs), parts.generator);
  std::vector<float> actions = parts.choose(
      parts.rollout.observations.gather(parts.rollout.latest_rows(envs)), dropout, true);
  const std::vector<std::int64_t>& counts = architecture().output.counts;
  for (std::size_t i = 0; parts.epsilon > 0 && i < actions.size(); ++i) {
    if (std::bernoulli_distribution(parts.epsilon)(parts.explorer)) {
      actions[i] = static_cast<float>(parts.explorer() % counts[i % counts.size()]);
    }
  }
  if (!given.empty()) {
    if (given.size() != actions.size())
      throw std::invalid_argument("too few or too many actions were given");
    actions.assign(given.begin(), given.end());
  }
  parts.rollout.add_actions(envs, actions, dropout, parts.epsilon);
  return parts.policy.head.for_env(actions);
}

void Agent::record(int env, double reward, bool terminated, bool truncated,
                   const Observations* final) {
  parts_->rollout.record(env, reward, terminated, truncated, final);
}
void Agent::forget(int env) { parts_->rollout.forget(env); }
void Agent::end_episode(int env) { parts_->rollout.end_episode(env); }
std::int64_t Agent::recorded() const { return parts_->rollout.size(); }

Update Agent::learn(double remaining) {
  try {
    Update update = parts_->learner.learn(parts_->rollout, remaining);
    parts_->rollout.clear();
    return update;
  } catch (const RunError&) {  // Or the same rollout would fail every later update too.
    parts_->rollout.clear();
    throw;
  }
}

void Agent::explore(double epsilon) {
  if (!(epsilon >= 0 && epsilon <= 1) || (epsilon > 0 && architecture().output.counts.empty())) {
    throw RunError("epsilon is a probability, and is for Discrete and MultiDiscrete actions");
  }
  parts_->epsilon = epsilon;
}

Array Agent::predict(const Observations& observation, bool deterministic) {
  const c10::InferenceMode inference;
  ObservationTable table(architecture());
  const std::array rows = {table.append(observation, 1)};
  return parts_->policy.head.for_env(parts_->choose(table.gather(rows), {}, !deterministic));
}

void Agent::save_policy(const std::filesystem::path& path) const {
  store(path, {architecture(), {}, {}}, parts_->policy.state);
}

void Agent::load_policy(const std::filesystem::path& path) {
  restore(path, parts_->open(path), parts_->policy.state);
  parts_->policy.refresh();
}

void Agent::save_checkpoint(const std::filesystem::path& path, const Counters& counters) const {
  for (const auto& [name, parameter] : parts_->policy.parameters) {
    if (!parameter.isfinite().all().item<bool>())
      throw RunError("training diverged; try a lower learning rate");
  }
  store(path, {architecture(), counters, {}}, parts_->training_state());
}

Counters Agent::load_checkpoint(const std::filesystem::path& path) {
  const Stored stored = parts_->open(path);
  if (!stored.counters || stored.counters->steps < 0)
    throw RunError(path.string() + " is no checkpoint");
  const auto state = parts_->training_state();
  restore(path, stored, state);
  parts_->generator.set_state(state.at("generator"));
  parts_->policy.refresh();
  return *stored.counters;
}

}  // namespace agent
