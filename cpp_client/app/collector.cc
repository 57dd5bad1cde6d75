#include "collector.h"

#include <algorithm>

#include "interrupts.h"

namespace app {

using agentclient::Step;
using agentclient::Value;

namespace {

constexpr std::int64_t kMostStepsEach = 30'000;

// A final observation comes as the environment gave it, which may be as Python numbers or lists.
Value as_array(const Value& value) {
  if (std::holds_alternative<agentclient::Array>(value.variant())) return value;
  std::vector<double> numbers;
  agent::flatten(value, numbers);
  return agentclient::Array::of(numbers);
}

}  // namespace

Collector::Collector(agentclient::VectorEnv& envs, agent::Agent& agent, std::int64_t seed,
                     std::int64_t steps)
    : Collector(envs, agent, envs.reset(seed), steps) {}

Collector::Collector(agentclient::VectorEnv& envs, agent::Agent& agent, const Step& reset,
                     std::int64_t steps)
    : steps(steps),
      envs_(envs),
      agent_(agent),
      leaves_(envs.environment().observation_space.leaves()),
      resets_later_(envs.environment().native_autoreset == agentclient::Autoreset::kNextStep),
      all_(reset.env_ids),
      masks_(envs, agent.architecture(), reset),
      info_reader_(agent.settings().log_info) {
  if (steps == 0) masks_.suggest(reset);
  start(reset);
}

void Collector::start(const Step& reset) {
  resetting_.assign(all_.size(), false);
  running_.assign(all_.size(), {});
  agent_.observe(all_, reset.observations);
  masks_.note(reset, resetting_);
}

void Collector::restart() {
  if (awaited_ > 0) receive(awaited_);
  agent_.discard();
  start(envs_.reset());
}

std::vector<Episode> Collector::collect() {
  const agent::Settings& settings = agent_.settings();
  const std::int64_t total =
      std::min(settings.rollout_steps * settings.num_envs, settings.steps - steps);
  if (settings.algo == "reinforce") {
    const std::int64_t limit = steps + kMostStepsEach * settings.num_envs;
    episodes(std::min(limit, settings.steps));
    if (steps >= limit && ended_.empty()) {
      throw agent::RunError("REINFORCE learns from whole episodes, and none has ended in " +
                            std::to_string(kMostStepsEach) +
                            " steps. Give the environment a time limit, or use PPO");
    }
  } else if (settings.first_ready) {
    first_ready(total);
  } else {
    steps_each((total - 1) / settings.num_envs + 1);
  }
  return std::exchange(ended_, {});
}

void Collector::steps_each(std::int64_t count) {
  if (const Value network = rolls_out ? agent_.network() : Value(); !network.is_null())
    return roll_out(network, count);
  while (count-- > 0) note(envs_.step(act(all_)));
}

void Collector::roll_out(const Value& network, std::int64_t count) {
  if (stop_requested) throw Interrupted();
  const auto [taken, choices] = envs_.rollout(network, static_cast<int>(count), agent_.draw_seed());
  for (std::size_t at = 0; at < taken.size(); ++at) {
    agent_.act(all_, choices[at].actions, choices[at].masks);
    note(taken[at]);
  }
}

// It waits for the last answers, so that every action in a rollout is the present policy's.
void Collector::first_ready(std::int64_t total) {
  std::vector<int> idle = all_;
  while (total > 0 || awaited_ > 0) {
    idle.resize(std::min(std::ssize(idle), total));
    if (!idle.empty()) send(idle);
    total -= std::ssize(idle);
    const Step step = receive(1);
    note(step);
    idle = step.env_ids;
  }
}

// One episode in each environment, unless the run reaches `limit` steps first.
void Collector::episodes(std::int64_t limit) {
  const bool first_ready = agent_.settings().first_ready;
  std::vector<int> idle = all_;
  while (awaited_ > 0 || (!idle.empty() && steps < limit)) {
    if (idle.size() == all_.size() && !first_ready) {
      idle = note(envs_.step(act(all_)));
      continue;
    }
    if (!idle.empty() && steps + awaited_ < limit) send(idle);
    idle = note(receive(first_ready ? 1 : awaited_));
  }
}

void Collector::send(const std::vector<int>& envs) {
  envs_.send(act(envs), envs);
  awaited_ += static_cast<int>(envs.size());
}

Step Collector::receive(int at_least) {
  Step step = envs_.recv(at_least);
  awaited_ -= static_cast<int>(step.env_ids.size());
  return step;
}

agentclient::Columns Collector::act(const std::vector<int>& envs) {
  if (stop_requested) throw Interrupted();
  return {agent_.act(envs, {}, masks_.of(envs, resetting_))};
}

std::vector<int> Collector::note(const Step& step) {
  std::vector<int> going_on;
  for (std::size_t at = 0; at < step.env_ids.size(); ++at) {
    const int env = step.env_ids[at];
    const auto& final = step.finals[at];
    const bool terminated = step.terminated[at], ended = terminated || step.truncated[at];
    const Value& info = final ? final->info : step.infos[at];
    const bool lost = info.find("env_failure") != nullptr;
    Episode& episode = running_[env];
    if (lost || resetting_[env]) {
      agent_.forget(env);
    } else {
      agent::Observations last;
      for (std::size_t leaf = 0; final && !terminated && leaf < leaves_.size(); ++leaf) {
        last.push_back(as_array(leaves_[leaf].pick(final->observation)));
      }
      agent_.record(env, step.rewards[at], terminated, step.truncated[at],
                    last.empty() ? nullptr : &last);
      episode = {++steps, env, episode.total_reward + step.rewards[at], episode.length + 1};
      if (ended) ended_.emplace_back(episode).info = info_reader_.read(info);
    }
    resetting_[env] = ended && resets_later_;
    if (ended) {
      episode = {};
    } else {
      going_on.push_back(env);
    }
  }
  agent_.observe(step.env_ids, step.observations);
  masks_.note(step, resetting_);
  return going_on;
}

}  // namespace app
