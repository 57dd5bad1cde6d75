#include "agent/agent.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>

#include <random>

#include "learner.h"
#include "storage.h"

namespace agent {
namespace {

constexpr std::int64_t kNoiseRows = 1024;  // Drawn at a time.
constexpr std::int64_t kRowsForAThread = 16;

// A small batch gains little from more, and idle ones spin on the environments' cores.
std::int64_t acting_threads(const Settings& settings) {
  return std::min(settings.threads, std::max<std::int64_t>(settings.num_envs / kRowsForAThread, 1));
}

// A small network is quicker on the CPU, where it is also repeatable.
at::Device choose_device(const std::string& name, const Architecture& architecture) {
  const std::size_t gpus = at::hasCUDA() ? at::getNumGPUs() : 0;
  const bool has_images = std::ranges::count(architecture.inputs, "image", &Input::kind) > 0;
  if (name == "cpu" || (name == "auto" && (gpus == 0 || !has_images))) return at::kCPU;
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
                            settings.normalize_observations,
                            settings.action_mask};
  check(architecture);
  return architecture;
}

Array to_array(const Tensor& tensor) {
  const Tensor packed = tensor.detach().cpu().contiguous();
  const agentclient::DType dtype{packed.is_floating_point() ? 'f' : 'u',
                                 static_cast<std::size_t>(packed.element_size())};
  return {dtype,
          packed.sizes().vec(),
          {static_cast<const std::byte*>(packed.data_ptr()), packed.nbytes()}};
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

// The count is the whole process's, and too slow to change at every action. So an agent holds
// its count for acting as long as it lives.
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
        threads(acting_threads(given)),
        generator(at::make_generator<at::CPUGeneratorImpl>(given.seed)),
        predictor(at::make_generator<at::CPUGeneratorImpl>(given.seed)),
        policy(architecture_for(observation_space, action_space, settings), settings,
               choose_device(settings.device,
                             architecture_for(observation_space, action_space, settings)),
               generator),
        learner(policy, settings, generator),
        rollout(policy.architecture, settings.num_envs),
        explorer(given.seed) {}

  // Raw actions for a batch of features.
  std::vector<float> choose(const Tensor& features, const Tensor& dropout, const float* noise,
                            const Masks& masks) {
    const std::vector<float> outputs = policy.infer_outputs(features, dropout);
    if (!masks.empty() && masks.size() != outputs.size())
      throw std::invalid_argument("the masks need a flag for each choice of each environment");
    return policy.head.choose(outputs, noise, masks);
  }

  const float* next_noise(std::int64_t count) {
    if (!noise.defined() || noise_used + count > noise.size(0)) {
      noise = policy.head.noise(kNoiseRows + count, generator);
      noise_used = 0;
    }
    return noise.data_ptr<float>() + std::exchange(noise_used, noise_used + count) * noise.size(1);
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
  at::Generator predictor;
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

Array Agent::act(std::span<const int> envs, std::span<const float> given, const Masks& masks) {
  Parts& parts = *parts_;
  if (architecture().action_mask == masks.empty())
    throw RunError("acting takes action masks if, and only if, the setting action_mask is on");
  if (!given.empty() && std::ssize(given) != std::ssize(envs) * parts.policy.head.elements())
    throw std::invalid_argument("too few or too many actions were given");
  const c10::InferenceMode inference;
  const Tensor dropout = parts.policy.dropout_masks(std::ssize(envs), parts.generator);
  const std::vector<std::int64_t> rows = parts.rollout.latest_rows(envs);
  if (!given.empty() && !parts.policy.has_images() && masks.empty()) {
    parts.rollout.add_actions(envs, given, dropout, parts.epsilon, masks);
    return parts.policy.head.for_env(given);
  }
  const Tensor features =
      parts.policy.features(parts.policy.prepare(parts.rollout.observations.gather(rows)));
  std::vector<float> actions =
      parts.choose(features, dropout, parts.next_noise(std::ssize(envs)), masks);
  if (parts.policy.has_images() && architecture().critic) {
    parts.rollout.known_rows.insert(parts.rollout.known_rows.end(), rows.begin(), rows.end());
    parts.rollout.known_features.push_back(features);
  }
  const std::vector<std::int64_t>& counts = architecture().output.counts;
  for (std::size_t i = 0; parts.epsilon > 0 && i < actions.size(); ++i) {
    if (std::bernoulli_distribution(parts.epsilon)(parts.explorer)) {
      actions[i] = static_cast<float>(parts.explorer() % counts[i % counts.size()]);
    }
  }
  if (!given.empty()) actions.assign(given.begin(), given.end());
  parts.rollout.add_actions(envs, actions, dropout, parts.epsilon, masks);
  return parts.policy.head.for_env(actions);
}

Value Agent::network() const { return parts_->policy.network(); }

std::uint64_t Agent::draw_seed() {
  return at::randint(std::int64_t{1} << 62, {}, parts_->generator, at::kLong).item<std::int64_t>();
}

void Agent::record(int env, double reward, bool terminated, bool truncated,
                   const Observations* final) {
  parts_->rollout.record(env, reward, terminated, truncated, final);
}
void Agent::forget(int env) { parts_->rollout.forget(env); }
void Agent::end_episode(int env) { parts_->rollout.end_episode(env); }
std::int64_t Agent::recorded() const { return parts_->rollout.size(); }
void Agent::discard() { parts_->rollout.clear(); }

Update Agent::learn(double remaining) {
  const ThreadCount threads(settings().threads);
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
  if (epsilon > 0 && architecture().action_mask)
    throw RunError("epsilon cannot go with action_mask");
  parts_->epsilon = epsilon;
}

Array Agent::predict(const Observations& observation, bool deterministic, const Masks& mask) {
  const c10::InferenceMode inference;
  Policy& policy = parts_->policy;
  ObservationTable table(architecture());
  const std::array rows = {table.append(observation, 1)};
  const Tensor noise = deterministic ? Tensor() : policy.head.noise(1, parts_->predictor);
  return policy.head.for_env(parts_->choose(policy.features(policy.prepare(table.gather(rows))), {},
                                            deterministic ? nullptr : noise.data_ptr<float>(),
                                            mask));
}

void Agent::seed_predictions(std::int64_t seed) { parts_->predictor.set_current_seed(seed); }

void Agent::save_policy(const std::filesystem::path& path, const About& about) const {
  store(path, {architecture(), about}, parts_->policy.state);
}

void Agent::load_policy(const std::filesystem::path& path) {
  const Stored stored = parts_->open(path);
  std::map<std::string, Tensor> state;
  for (const auto& [name, tensor] : parts_->policy.state)
    state[(stored.about.counters ? "policy." : "") + name] = tensor;
  restore(path, stored, state);
  parts_->policy.refresh();
  parts_->rollout.known_rows.clear();  // They are the old weights'.
  parts_->rollout.known_features.clear();
}

void Agent::save_checkpoint(const std::filesystem::path& path, const Counters& counters,
                            const std::string& config) const {
  if (!parts_->policy.is_finite()) throw DivergedError("the weights are not finite");
  store(path, {architecture(), {counters, config}}, parts_->training_state());
}

Counters Agent::load_checkpoint(const std::filesystem::path& path) {
  const Stored stored = parts_->open(path);
  if (!stored.about.counters) throw RunError(path.string() + " is no checkpoint");
  const auto state = parts_->training_state();
  restore(path, stored, state);
  parts_->generator.set_state(state.at("generator"));
  parts_->policy.refresh();
  return *stored.about.counters;
}

}  // namespace agent
