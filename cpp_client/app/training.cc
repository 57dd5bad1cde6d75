#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "collector.h"
#include "commands.h"
#include "failures.h"
#include "interrupts.h"
#include "resuming.h"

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

// Finds every mistake that can be found without the server, and claims a run to resume.
Config read_choices(const TrainFlags& flags, std::optional<Run>& run) {
  agent::Settings().apply(flags.settings);
  if (flags.resume.empty()) {
    if (!flags.out.empty()) check_unused(flags.out);
    if (flags.config.empty()) return {};
    Config config = read_config(flags.config);
    if (config.settings.empty() && config.environment.is_null()) {
      throw RunError(flags.config +
                     " holds no setting; to train with the defaults, leave out --config");
    }
    return config;
  }
  if (!fs::is_directory(flags.resume)) throw RunError(flags.resume + " is not a run directory");
  return config_to_resume(run.emplace(flags.resume).path, flags.settings);
}

agent::Settings resolve_settings(const agentclient::Environment& environment, Value::Map chosen,
                                 const Value::Map& flags) {
  std::vector<std::string> labels = agent::labels_of(environment.observation_space, environment.id);
  labels.push_back(environment.source.preset);
  chosen.insert(chosen.end(), flags.begin(), flags.end());
  agent::Settings settings = agent::resolve(labels, chosen);
  if (settings.eval_every > 0 && settings.eval_episodes == 0)
    throw RunError("--eval-every needs --eval-episodes of at least 1");
  if (settings.stop_at_threshold && !environment.reward_threshold)
    throw RunError(environment.name + " has no reward threshold to stop at");
  if (environment.native_autoreset && settings.num_envs > 1 &&
      (settings.first_ready || settings.algo == "reinforce")) {
    throw RunError("a native vector steps all its environments together: use lock-step PPO");
  }
  return settings;
}

void show(const Run& run, const agent::Settings& settings) {
  const std::int64_t total_steps = settings.steps;
  const agent::Counters& now = run.counters;
  const double rate = std::max(static_cast<double>(now.steps), 1.0) / now.seconds;
  const auto left = static_cast<std::int64_t>(
      static_cast<double>(std::max<std::int64_t>(total_steps - now.steps, 0)) / rate);
  const std::optional<double> mean_return = run.mean_return();
  const std::string mean = (mean_return ? fmt::format("{:.1f}", *mean_return) : "-") +
                           describe_means(settings.log_info, run.info(), "  ");
  fmt::print("step {}/{}  {:.0f} steps/s  mean return {}  {:02}:{:02} left\n", now.steps,
             total_steps, rate, mean, left / 60, left % 60);
}

// A run that has all its steps is resumed only to write the files that it still lacks.
void restore(Run& run, agent::Agent& agent) {
  run.counters = agent.load_checkpoint(run.path / kCheckpoint);
  if (run.counters.steps >= agent.settings().steps && has_ended(run.path, run.counters)) {
    throw RunError(fmt::format("{} has done {} steps; give more --steps to go on",
                               run.path.string(), run.counters.steps));
  }
  const std::vector<std::string>& keys = agent.settings().log_info;
  run.resume(episodes_to_resume(run.path, run.counters, keys),
             evaluations_to_resume(run.path, run.counters.steps, keys));
}

struct Training {
  agent::Agent& agent;
  Run& run;
  Evaluator& evaluator;
  Failures& failures;
  bool restarts, rollouts;

  // Returns why it stopped.
  std::string loop(agentclient::VectorEnv& envs) {
    using Clock = std::chrono::steady_clock;
    const agent::Settings& settings = agent.settings();
    agent::Counters& now = run.counters;
    if (now.steps >= settings.steps) return run.reopen(), "steps";
    Collector collector(envs, agent, env_seed(settings.seed, 1 + now.steps), now.steps);
    collector.rolls_out = rollouts;
    auto counted_until = Clock::now();
    for (double shown_at = -kLineSeconds, saved_at = now.seconds;;) {
      const std::int64_t before = now.steps;
      iterate(collector);
      now.steps = collector.steps;
      const auto since = std::exchange(counted_until, Clock::now());
      now.seconds += std::chrono::duration<double>(counted_until - since).count();
      const bool solved = settings.stop_at_threshold && now.episodes >= 100 &&
                          run.mean_return() >= envs.environment().reward_threshold;
      const bool last = solved || now.steps >= settings.steps;
      if (last || now.seconds - shown_at >= kLineSeconds) {
        show(run, settings);
        shown_at = now.seconds;
      }
      if (last) return solved ? "threshold" : "steps";
      if (const std::int64_t every = settings.eval_every;
          every && now.steps / every > before / every) {
        evaluate(fmt::format(" at step {}", now.steps));
        counted_until = Clock::now();
      }
      if (now.seconds - saved_at >= settings.checkpoint_seconds) {
        run.save(agent);
        saved_at = now.seconds;
      }
    }
  }

  void iterate(Collector& collector) {
    try {
      const std::vector<Episode> episodes = collector.collect();
      agent.learn(1 - static_cast<double>(run.counters.steps) /
                          static_cast<double>(agent.settings().steps));
      run.reopen();
      run.add_episodes(episodes);
    } catch (const MasksLost&) {
      if (!restarts) throw;
      run.reopen();
      collector.restart();  // The other workers' masks went with it. A reset restarts the dead one.
    }
  }

  // The run is whole without it, so it fails only where the user has asked for that.
  std::optional<Evaluation> evaluate(const std::string& when) {
    const agent::Settings& settings = agent.settings();
    try {
      const Evaluation result = evaluator.evaluate(agent, [&](const agentclient::EnvError& error) {
        if (!restarts) throw error;
        return failures.keep(error);
      });
      const bool is_best =
          (settings.eval_every > 0 || run.best) && run.add_evaluation(result, agent);
      if (when.empty() && run.best && !is_best) {
        fmt::print("Best policy: mean return {:.1f} at step {}\n", run.best->mean_return,
                   run.best->steps);
      }
      fmt::print("Evaluation{}: {}{}\n", when, describe(result, settings.log_info),
                 is_best ? "; the best so far" : "");
      return result;
    } catch (const agentclient::RemoteError& error) {
      if (!restarts && dynamic_cast<const agentclient::EnvError*>(&error)) throw;
      fmt::print("No evaluation{}: {}\n", when, error.what());
      show_traceback(error);
      return {};
    }
  }

  void show_traceback(const std::exception& error) {
    if (const std::string text = failures.keep(error); !text.empty())
      spdlog::warn("the environment failed here:{}", text);
  }

  // However it stops, it writes the summary, and unless it has diverged a checkpoint.
  std::string train(agentclient::VectorEnv& envs) {
    run.transport = name_of(envs.transport()), run.workers = envs.num_workers();
    std::string stopped_by;
    try {
      stopped_by = loop(envs);
    } catch (const std::exception& error) {
      const Saving saving;
      if (run.is_open && !dynamic_cast<const agent::DivergedError*>(&error)) run.save(agent);
      if (run.is_open) run.summarize(stop_requested ? "interrupt" : "error", {});
      fmt::print("{} at step {}. Continue with --resume {}\n",
                 run.saved_steps == run.counters.steps ? "Stopped" : "The last checkpoint is",
                 run.saved_steps, run.path.string());
      throw;
    }
    const Saving saving;
    run.save(agent);
    run.summarize(stopped_by, {});
    return stopped_by;
  }
};

}  // namespace

void train(Target target, const TrainFlags& flags) {
  std::optional<Run> claimed;
  const Config config = read_choices(flags, claimed);
  const agentclient::Environment environment = target.find(config.env_name);
  if (config.is_for_another(environment)) {
    if (!flags.resume.empty())
      throw RunError("cannot resume in another environment than " + flags.resume +
                     "/config.toml records");
    spdlog::warn("{} is for another environment than the server's {}", flags.config,
                 environment.name);
  }
  const agent::Settings settings = resolve_settings(environment, config.settings, flags.settings);
  agent::Agent agent(environment.observation_space, environment.action_space, settings);

  std::function<void(const agentclient::EnvError&)> on_restart;  // Once there is a run.
  agentclient::Options options = target.options;
  options.num_envs = static_cast<int>(settings.num_envs);
  options.restart_on_failure = flags.on_failure != "raise";
  options.replay_on_restart = flags.on_failure == "replay";
  options.on_restart = std::ref(on_restart);
  std::optional<agentclient::VectorEnv> session;
  agentclient::VectorEnv& envs = target.addresses.size() == 1
                                     ? session.emplace(target.addresses[0], options)
                                     : session.emplace(target.addresses, options);
  Evaluator evaluator(target, env_seed(settings.seed, 0));
  // If the server has no room for a second session, the user hears of it before training.
  if (settings.eval_every > 0) evaluator.open();
  const std::string transport = name_of(envs.transport());
  const std::size_t count = target.present.size();
  fmt::print("Training {} on {}: using {} at {}, over {}\n", settings.algo, environment.name,
             count == 1 ? "the server" : fmt::format("{} servers", count),
             fmt::join(target.present, ", "), transport);

  Run& run =
      claimed ? *claimed
              : claimed.emplace(flags.out.empty() ? new_directory(environment.name, settings.algo)
                                                  : fs::path(flags.out));
  run.describe(agent.settings(), environment);
  if (flags.resume.empty()) {
    check_unused(run.path);
    run.begin(agent);
  } else {
    restore(run, agent);
  }
  fmt::print("Run directory: {}\n", run.path.string());

  Failures failures(run.path, run.is_open, envs.environment());
  on_restart = [&](const agentclient::EnvError& error) {
    spdlog::warn("{}; restarting its worker{}", error.what(), failures.keep(error));
    ++run.counters.restarts;
  };
  Training training{agent, run, evaluator, failures, options.restart_on_failure, flags.rollouts};
  try {
    const std::string stopped_by = training.train(envs);
    fmt::print("Trained for {} steps in {:.1f} s{}\n", run.counters.steps, run.counters.seconds,
               run.counters.restarts
                   ? fmt::format(", with {} worker restarts", run.counters.restarts)
                   : "");
    if (stop_requested) throw Interrupted();  // It came too late to stop the training.
    session.reset();
    if (settings.eval_episodes > 0) run.summarize(stopped_by, training.evaluate(""));
  } catch (const agentclient::EnvError& error) {
    training.show_traceback(error);
    throw;
  }
}

}  // namespace app
