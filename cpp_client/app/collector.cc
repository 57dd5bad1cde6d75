#include "collector.h"

#include <algorithm>

namespace app {

using agentclient::Step;
using agentclient::Value;

namespace {

constexpr std::int64_t kMostStepsEach = 30'000;

void flatten(const Value& value, std::vector<double>& numbers) {
  if (const auto* list = std::get_if<Value::List>(&value.variant())) {
    for (const Value& item : *list) flatten(item, numbers);
  } else if (const auto* array = std::get_if<agentclient::Array>(&value.variant())) {
    for (std::size_t i = 0; i < array->size(); ++i) numbers.push_back(array->at(i));
  } else {
    numbers.push_back(value.number());
  }
}

// A final observation comes as the environment gave it, which may be as Python numbers or lists.
Value as_array(const Value& value) {
  if (std::holds_alternative<agentclient::Array>(value.variant())) return value;
  std::vector<double> numbers;
  flatten(value, numbers);
  return agentclient::Array::of(numbers);
}

}  // namespace

Collector::Collector(agentclient::VectorEnv& envs, agent::Agent& agent, std::int64_t seed,
                     std::int64_t steps)
    : steps(steps),
      envs_(envs),
      agent_(agent),
      leaves_(envs.environment().observation_space.leaves()),
      resets_later_(envs.environment().native_autoreset == agentclient::Autoreset::kNextStep),
      resetting_(envs.num_envs()),
      running_(envs.num_envs()) {
  const Step first = envs.reset(seed);
  all_ = first.env_ids;
  agent.observe(all_, first.observations);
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
  while (count-- > 0) note(envs_.step(act(all_)));
}

// It waits for the last answers, so that every action in a rollout is the present policy's.
void Collector::first_ready(std::int64_t total) {
  std::vector<int> idle = all_;
  for (std::int64_t awaited = 0; total > 0 || awaited > 0; awaited -= std::ssize(idle)) {
    idle.resize(std::min(std::ssize(idle), total));
    if (!idle.empty()) envs_.send(act(idle), idle);
    total -= std::ssize(idle);
    awaited += std::ssize(idle);
    const Step step = envs_.recv();
    note(step);
    idle = step.env_ids;
  }
}

// One episode in each environment, unless the run reaches `limit` steps first.
void Collector::episodes(std::int64_t limit) {
  const bool first_ready = agent_.settings().first_ready;
  std::vector<int> idle = all_;
  for (int awaited = 0; awaited > 0 || (!idle.empty() && steps < limit);) {
    if (idle.size() == all_.size() && !first_ready) {
      idle = note(envs_.step(act(all_)));
      continue;
    }
    if (!idle.empty() && steps + awaited < limit) {
      envs_.send(act(idle), idle);
      awaited += static_cast<int>(idle.size());
    }
    const Step step = envs_.recv(first_ready ? 1 : awaited);
    awaited -= static_cast<int>(step.env_ids.size());
    idle = note(step);
  }
}

agentclient::Columns Collector::act(const std::vector<int>& envs) {
  if (stop_requested) throw Interrupted();
  return {agent_.act(envs)};
}

std::vector<int> Collector::note(const Step& step) {
  std::vector<int> going_on;
  for (std::size_t at = 0; at < step.env_ids.size(); ++at) {
    const int env = step.env_ids[at];
    const auto& final = step.finals[at];
    const bool terminated = step.terminated[at], ended = terminated || step.truncated[at];
    const bool lost = (final ? final->info : step.infos[at]).find("env_failure") != nullptr;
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
      if (ended) ended_.push_back(episode);
    }
    resetting_[env] = ended && resets_later_;
    if (ended) {
      episode = {};
    } else {
      going_on.push_back(env);
    }
  }
  agent_.observe(step.env_ids, step.observations);
  return going_on;
}

}  // namespace app
