#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <csignal>

#include "commands.h"

namespace app {
namespace {

// For an environment without a time limit, where a policy could stand still.
constexpr std::int64_t kMaxSteps = 30'000;

void interrupt(int number) {
  stop_requested = true;
  std::signal(number, SIG_DFL);  // A second one does not wait.
}

}  // namespace

agentclient::Environment Target::find(const std::string& recorded_name) {
  present = agentclient::find_servers(addresses, options);
  // Only now, so that Ctrl-C ends a long wait for servers at once.
  std::signal(SIGINT, interrupt);
  std::signal(SIGTERM, interrupt);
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

Evaluation evaluate(Target target, agent::Agent& agent, std::int64_t episodes, std::int64_t seed,
                    bool deterministic) {
  target.options.num_envs = 1;
  target.options.restart_on_failure = false;
  target.options.servers = 0;
  agentclient::VectorEnv env(agentclient::find_servers(target.addresses, target.options)[0],
                             target.options);
  const std::int64_t limit = env.environment().max_episode_steps.value_or(kMaxSteps);
  Evaluation result{episodes, 0, 0, HUGE_VAL, -HUGE_VAL};
  double squares = 0;
  for (std::int64_t episode = 0; episode < episodes; ++episode) {
    agentclient::Step step = env.reset(seed + episode);
    double total = 0;
    for (std::int64_t t = 0; t < limit && !step.terminated[0] && !step.truncated[0]; ++t) {
      if (stop_requested) throw Interrupted();
      step = env.step({agent.predict(step.observations, deterministic)});
      total += step.rewards[0];
    }
    const double gap = total - result.mean_return;  // Welford's update.
    result.mean_return += gap / static_cast<double>(episode + 1);
    squares += gap * (total - result.mean_return);
    result.min_return = std::min(result.min_return, total);
    result.max_return = std::max(result.max_return, total);
  }
  result.std_return = std::sqrt(squares / static_cast<double>(episodes));
  return result;
}

std::string describe(const Evaluation& result) {
  return fmt::format("mean return {:.1f} ± {:.1f} over {} episodes (min {:.1f}, max {:.1f})",
                     result.mean_return, result.std_return, result.episodes, result.min_return,
                     result.max_return);
}

void eval(Target target, const EvalFlags& flags) {
  const Config config = read_config(fs::path(flags.run_dir) / kConfig);
  const agentclient::Environment environment = target.find(config.env_name);
  if (config.is_for_another(environment))
    fmt::print("Note: the run was trained in another environment than the server's {}\n",
               environment.name);
  agent::Settings settings;
  settings.apply(config.settings);
  settings.apply({{"device", "cpu"}, {"seed", flags.seed}, {"num_envs", 1}});
  agent::Agent agent(environment.observation_space, environment.action_space, settings);
  agent.load_policy(fs::path(flags.run_dir) / kPolicy);
  const bool deterministic = flags.deterministic.value_or(settings.eval_deterministic);
  fmt::print("{}\n", describe(evaluate(target, agent, flags.episodes, flags.seed, deterministic)));
}

}  // namespace app
