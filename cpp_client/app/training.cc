#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "commands.h"

namespace app {
namespace {

using agent::RunError;

constexpr double kLineSeconds = 5;

// Environment i gets this plus i, so neighbouring run seeds must not give neighbouring ones.
std::int64_t env_seed(std::int64_t seed, std::int64_t purpose) {
  std::array<std::uint32_t, 1> mixed{};
  std::seed_seq{seed, seed >> 32, purpose}.generate(mixed.begin(), mixed.end());
  return mixed[0] >> 2;
}

// Finds every mistake that can be found without the server.
Config read_wishes(const TrainFlags& flags) {
  agent::Settings().apply(flags.settings);
  if (flags.resume.empty()) {
    if (!flags.out.empty()) check_unused(flags.out);
    return flags.config.empty() ? Config() : read_config(flags.config);
  }
  Config config = read_config(fs::path(flags.resume) / kConfig);
  const std::vector<Value> may_change = {
      "steps",         "stop_at_threshold",  "device",       "threads", "checkpoint_seconds",
      "eval_episodes", "eval_deterministic", "learning_rate"};
  agent::Settings before;
  before.apply(config.settings);
  for (const auto& entry : flags.settings) {
    agent::Settings after = before;
    after.apply({entry});
    if (after.to_map() != before.to_map() && std::ranges::count(may_change, entry.first) == 0) {
      throw RunError("a resumed run keeps its " + entry.first.text());
    }
  }
  return config;
}

agent::Settings settle(const agentclient::Environment& environment, Value::Map chosen,
                       const Value::Map& flags) {
  std::vector<std::string> labels = agent::labels_of(environment.observation_space);
  labels.insert(labels.end(), {environment.id, environment.source.preset});
  chosen.insert(chosen.end(), flags.begin(), flags.end());
  agent::Settings settings = agent::resolve(labels, chosen);
  if (settings.stop_at_threshold && !environment.reward_threshold)
    throw RunError(environment.name + " has no reward threshold to stop at");
  if (environment.native_autoreset && settings.num_envs > 1 &&
      (settings.first_ready || settings.algo == "reinforce")) {
    throw RunError("a native vector steps all its environments together: use lock-step PPO");
  }
  return settings;
}

void show(const Run& run, std::int64_t total_steps) {
  const agent::Counters& now = run.counters;
  const double rate = std::max(static_cast<double>(now.steps), 1.0) / now.seconds;
  const auto left = static_cast<std::int64_t>(
      static_cast<double>(std::max<std::int64_t>(total_steps - now.steps, 0)) / rate);
  const std::string mean = run.mean_return() ? fmt::format("{:.1f}", *run.mean_return()) : "-";
  fmt::print("step {}/{}  {:.0f} steps/s  mean return {}  {:02}:{:02} left\n", now.steps,
             total_steps, rate, mean, left / 60, left % 60);
}

// Returns why it stopped.
std::string loop(agentclient::VectorEnv& envs, agent::Agent& agent, Run& run) {
  const agent::Settings& settings = agent.settings();
  const agent::Counters before = run.counters;
  agent::Counters& now = run.counters;
  Collector collector(envs, agent, env_seed(settings.seed, 1 + before.steps), before.steps);
  const auto start = std::chrono::steady_clock::now();
  for (double shown_at = -kLineSeconds, saved_at = before.seconds;;) {
    const std::vector<Episode> episodes = collector.collect();
    agent.learn(1 - static_cast<double>(now.steps) / static_cast<double>(settings.steps));
    run.add_episodes(episodes);
    now.steps = collector.steps;
    now.seconds = before.seconds +
                  std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    const bool solved = settings.stop_at_threshold && now.episodes >= 100 &&
                        run.mean_return() >= envs.environment().reward_threshold;
    const bool last = solved || now.steps >= settings.steps;
    if (last || now.seconds - shown_at >= kLineSeconds) {
      show(run, settings.steps);
      shown_at = now.seconds;
    }
    if (last) return solved ? "threshold" : "steps";
    if (now.seconds - saved_at >= settings.checkpoint_seconds) {
      run.save(agent);
      saved_at = now.seconds;
    }
  }
}

}  // namespace

void train(Target target, const TrainFlags& flags) {
  const Config config = read_wishes(flags);
  const agentclient::Environment environment = target.find(config.env_name);
  if (config.is_for_another(environment)) {
    if (!flags.resume.empty())
      throw RunError("cannot resume in another environment than " + flags.resume +
                     "/config.toml records");
    spdlog::warn("{} is for another environment than the server's {}", flags.config,
                 environment.name);
  }
  const agent::Settings settings = settle(environment, config.settings, flags.settings);
  agent::Agent agent(environment.observation_space, environment.action_space, settings);

  std::optional<Run> run;
  agentclient::Options options = target.options;
  options.num_envs = static_cast<int>(settings.num_envs);
  options.restart_on_failure = true;
  options.on_restart = [&](const agentclient::EnvError& error) {
    spdlog::warn("{}; restarting its worker", error.what());
    ++run->counters.restarts;
  };
  std::optional<agentclient::VectorEnv> envs;
  target.addresses.size() == 1 ? envs.emplace(target.addresses[0], options)
                               : envs.emplace(target.addresses, options);
  const std::string transport = envs->transport() == agentclient::Transport::kShm    ? "shm"
                                : envs->transport() == agentclient::Transport::kGrpc ? "grpc"
                                                                                     : "mixed";
  const std::size_t count = target.present.size();
  fmt::print("Training {} on {}: using {} at {}, over {}\n", settings.algo, environment.name,
             count == 1 ? "the server" : fmt::format("{} servers", count),
             fmt::join(target.present, ", "), transport);

  run.emplace(!flags.resume.empty() ? fs::path(flags.resume)
              : !flags.out.empty()  ? fs::path(flags.out)
                                    : new_directory(environment.name, settings.algo));
  if (flags.resume.empty()) {
    check_unused(run->path);
  } else if ((run->counters = agent.load_checkpoint(run->path / kCheckpoint)).steps >=
             settings.steps) {
    throw RunError(fmt::format("{} has done {} steps; give more --steps to go on", flags.resume,
                               run->counters.steps));
  }
  run->begin(settings, environment, run->counters.episodes);
  run->save(agent);
  fmt::print("Run directory: {}\n", run->path.string());

  std::string stopped_by;
  try {
    stopped_by = loop(*envs, agent, *run);
  } catch (const std::exception&) {
    run->summarize(transport, stop_requested ? "interrupt" : "error", {});
    run->save(agent);
    fmt::print("Stopped at step {}. Continue with --resume {}\n", run->counters.steps,
               run->path.string());
    throw;
  }
  run->save(agent);
  run->summarize(transport, stopped_by, {});
  fmt::print("Trained for {} steps in {:.1f} s\n", run->counters.steps, run->counters.seconds);
  envs.reset();
  if (settings.eval_episodes == 0) return;
  try {
    const Evaluation result = evaluate(target, agent, settings.eval_episodes,
                                       env_seed(settings.seed, 0), settings.eval_deterministic);
    run->summarize(transport, stopped_by, result);
    fmt::print("Evaluation: {}\n", describe(result));
  } catch (const agentclient::RemoteError& error) {  // The run itself is whole.
    fmt::print("No evaluation: {}\n", error.what());
  }
}

}  // namespace app
