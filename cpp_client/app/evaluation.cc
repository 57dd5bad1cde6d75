#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "commands.h"
#include "interrupts.h"
#include "resuming.h"
#include "vector_masks.h"

namespace app {
namespace {

// For an environment without a time limit, where a policy could stand still.
constexpr std::int64_t kMaxSteps = 30'000;
constexpr std::int64_t kMostFailures = 10;  // Before any episode has ended.

Episode play(agentclient::VectorEnv& env, agent::Agent& agent, std::int64_t seed,
             InfoReader& reader) {
  const std::int64_t limit = env.environment().max_episode_steps.value_or(kMaxSteps);
  const std::vector<bool> resetting = {false};
  agentclient::Step step = env.reset(seed);
  VectorMasks masks(env, agent.architecture(), step);
  Episode episode;
  for (; episode.length < limit && !step.terminated[0] && !step.truncated[0]; ++episode.length) {
    if (stop_requested) throw Interrupted();
    masks.note(step, resetting);
    step = env.step({agent.predict(step.observations, agent.settings().eval_deterministic,
                                   masks.of({0}, resetting))});
    episode.total_reward += step.rewards[0];
  }
  const auto& final = step.finals[0];
  episode.info = reader.read(final ? final->info : step.infos[0]);
  return episode;
}

}  // namespace

agentclient::Environment Target::find(const std::string& recorded_name) {
  present = agentclient::find_servers(addresses, options);
  // Only now, so that Ctrl-C ends a long wait for servers at once.
  handle_interrupts();
  const std::vector<agentclient::Environment> offered = agentclient::describe(present[0], options);
  if (options.env.empty() && offered.size() > 1) options.env = recorded_name;
  std::string names;
  for (const agentclient::Environment& environment : offered) {
    if (options.env.empty() || options.env == environment.name) {
      options.env = environment.name;
      options.autoreset = environment.native_autoreset.value_or(agentclient::Autoreset::kSameStep);
      return environment;
    }
    names += (names.empty() ? "" : ", ") + environment.name;
  }
  throw agent::RunError(
      fmt::format("the server offers no environment {:?}; it offers {}", options.env, names));
}

Evaluator::Evaluator(Target target, std::int64_t seed) : target_(std::move(target)), seed_(seed) {
  target_.options.num_envs = 1;
  target_.options.restart_on_failure = false;
  target_.options.servers = 0;
}

agentclient::VectorEnv& Evaluator::open() {
  if (env_) return *env_;
  return env_.emplace(agentclient::find_servers(target_.addresses, target_.options)[0],
                      target_.options);
}

Evaluation Evaluator::evaluate(agent::Agent& agent, const OnFailure& on_failure) {
  const agent::Settings& settings = agent.settings();
  InfoReader reader(settings.log_info);
  std::vector<Episode> episodes;
  agent.seed_predictions(seed_);
  std::vector<Evaluation::Failure> failed;
  const std::int64_t most_failures = std::min<std::int64_t>(settings.eval_episodes, kMostFailures);
  for (std::int64_t seed = seed_; seed < seed_ + settings.eval_episodes; ++seed) {
    try {
      episodes.push_back(play(open(), agent, seed, reader));
    } catch (const agentclient::RemoteError& error) {
      env_.reset();  // The next one starts afresh.
      const auto* own = dynamic_cast<const agentclient::EnvError*>(&error);
      failed.push_back({seed, error.what()});
      if (!own || (episodes.empty() && std::ssize(failed) == most_failures)) throw;
      spdlog::warn("no return for the seed {}: {}{}", seed, error.what(),
                   on_failure ? on_failure(*own) : "");
    }
  }
  const InfoValues means = info_means(settings.log_info.size(), episodes);
  Evaluation result{std::ssize(episodes), 0, 0, HUGE_VAL, -HUGE_VAL, means, failed};
  const auto count = static_cast<double>(episodes.size());
  for (const Episode& each : episodes) {
    result.mean_return += each.total_reward;
    result.min_return = std::min(result.min_return, each.total_reward);
    result.max_return = std::max(result.max_return, each.total_reward);
  }
  result.mean_return /= count;
  double squares = 0;
  for (const Episode& each : episodes)
    squares += std::pow(each.total_reward - result.mean_return, 2);
  result.std_return = std::sqrt(squares / count);
  return result;
}

std::string describe(const Evaluation& result, const std::vector<std::string>& info_keys) {
  std::string failures = result.failed.empty() ? "" : ", failed seeds";
  for (const auto& each : result.failed) failures += fmt::format(" {}", each.seed);
  return fmt::format("mean return {:.1f} ± {:.1f} over {} episodes (min {:.1f}, max {:.1f}){}{}",
                     result.mean_return, result.std_return, result.episodes, result.min_return,
                     result.max_return, describe_means(info_keys, result.info, ", "), failures);
}

void eval(Target target, const EvalFlags& flags) {
  const fs::path run = flags.run_dir;
  const Config config = run_config(run);
  if (flags.best && !fs::exists(run / kBest)) {
    throw agent::RunError(flags.run_dir +
                          " has no best policy: only a training with --eval-every keeps one");
  }
  const agentclient::Environment environment = target.find(config.env_name);
  if (config.is_for_another(environment))
    fmt::print("Note: the run was trained in another environment than the server's {}\n",
               environment.name);
  agent::Settings settings;
  settings.apply(config.settings);
  Value::List keys(settings.log_info.begin(), settings.log_info.end());
  keys.insert(keys.end(), flags.log_info.begin(), flags.log_info.end());
  settings.apply(
      {{"device", "cpu"},
       {"seed", flags.seed},
       {"num_envs", 1},
       {"log_info", keys},
       {"eval_episodes", flags.episodes},
       {"eval_deterministic", flags.deterministic.value_or(settings.eval_deterministic)}});
  agent::Agent agent(environment.observation_space, environment.action_space, settings);
  agent.load_policy(flags.best ? run / kBest : newest_policy(run));
  fmt::print("{}\n", describe(Evaluator(target, flags.seed).evaluate(agent), settings.log_info));
}

}  // namespace app
