#include "recovery.h"

#include <algorithm>
#include <csignal>
#include <numeric>

#include "values.h"

namespace agentclient {

namespace {

constexpr int kMostKills = 5;  // At one step. A kill comes from outside, so a second proves little.

}  // namespace

void Recovery::replace(Fleet& fleet, const Results& results, Worker& worker,
                       std::exception_ptr failure) {
  std::set<int> hopeless;
  while (true) {
    const EnvError error = reopen(fleet, worker, failure);
    if (options_.on_restart) options_.on_restart(error);
    ++restarts;
    for (int row = 0; row < worker.num_envs && is_repeat(worker, error); ++row) {
      const int env = worker.first_env + row;
      if (error.env_index.value_or(env) == env) hopeless.insert(row);
    }
    ++envs_[worker.first_env].failures_at_serial;
    pb::Replay loss = describe_loss(results, worker, error.what());
    loss.mutable_hopeless()->Add(hopeless.begin(), hopeless.end());
    try {
      if (!std::exchange(worker.moved, {})) worker.session->restart(worker);
      const std::vector<int> lost = options_.replay_on_restart
                                        ? replay(worker, loss)
                                        : restore_state(results, worker, std::move(loss));
      for (int row = 0; row < worker.num_envs; ++row) {
        Record& record = envs_[worker.first_env + row];
        record.is_replayed = std::ranges::count(lost, row) == 0;
        record.cut_short |= !record.is_replayed;
      }
      envs_[worker.first_env].restarts += !lost.empty();
      return;
    } catch (const EnvError&) {
      failure = std::current_exception();
    } catch (const ServerUnavailableError&) {
      failure = std::current_exception();
    }
  }
}

bool Recovery::is_repeat(const Worker& worker, const EnvError& error) const {
  return envs_[worker.first_env].failures_at_serial >= (error.signal == SIGKILL ? kMostKills : 1);
}

bool Recovery::repeats_command(const Worker& worker, const EnvError& error) const {
  return options_.replay_on_restart && worker.death && !is_repeat(worker, error);
}

pb::Replay Recovery::describe_loss(const Results& results, const Worker& worker,
                                   const char* cause) const {
  pb::Replay loss;
  Value::List observations, seeds;
  for (int row = 0; row < worker.num_envs; ++row) {
    const Record& record = envs_[worker.first_env + row];
    observations.push_back(results.observation_of(worker.first_env + row));
    seeds.push_back(record.seed);
    for (const auto& [name, value] : record.attributes) {
      pb::Attribute& attribute = *loss.add_attributes();
      attribute.add_rows(row);
      attribute.set_name(name);
      attribute.set_verb(pb::Attribute::SET);
      attribute.set_arguments(pack(Value::List{value}));
    }
  }
  pb::Recover& recover = *loss.mutable_recover();
  recover.set_cause(cause);
  recover.set_observations(pack(observations));
  recover.set_seeds(pack(seeds));
  recover.set_restarts(envs_[worker.first_env].restarts + 1);
  loss.set_serial(envs_[worker.first_env].serial);
  return loss;
}

std::vector<int> Recovery::restore_state(const Results& results, Worker& worker, pb::Replay loss) {
  pb::Command command;
  for (const pb::Attribute& attribute : loss.attributes()) {
    *command.mutable_attribute() = attribute;
    worker.run(command);
  }
  command.mutable_recover()->Swap(loss.mutable_recover());
  std::vector<int> rows(worker.num_envs);
  std::iota(rows.begin(), rows.end(), 0);
  for (const int row : rows) {
    if (results.has_ended(worker.first_env + row)) command.mutable_recover()->add_ended(row);
  }
  worker.run(command);
  warn_of_calls();
  return rows;
}

std::vector<int> Recovery::replay(Worker& worker, const pb::Replay& loss) const {
  const Value answer = unpack(worker.run(loss, core::kReplay), {});
  std::vector<int> rows;
  for (const Value& row : answer.list()) {
    rows.push_back(static_cast<int>(row.number()));
    if (options_.on_notice) {
      options_.on_notice("environment " + std::to_string(worker.first_env + rows.back()) +
                         " cannot be replayed past its failure, so its episode is truncated");
    }
  }
  return rows;
}

// Counts the failure, and finds the worker another server if it has lost its own.
EnvError Recovery::reopen(Fleet& fleet, Worker& worker, const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const EnvError& own) {
    if (count(worker, own.env_index)) return own;
    throw own.with_cause(own.what() + giving_up());
  } catch (const MovedError&) {  // It has one already, through no fault of its own.
  } catch (const ServerUnavailableError& loss) {
    if (!count(worker, {})) throw ServerUnavailableError(loss.what() + giving_up());
    fleet.evacuate(worker, loss);
  }
  return {EnvError::Kind::kCrashed, what(failure), {}, ""};
}

void Recovery::warn_of_calls() {
  for (const std::string& name : called_) {
    if (warned_.insert(name).second && options_.on_notice) {
      options_.on_notice("a restarted environment lacks whatever your calls of " + name +
                         " had changed; only set_attr is repeated");
    }
  }
}

// Against the environment at fault, or all of the worker's. False if that is one failure too many.
bool Recovery::count(const Worker& worker, std::optional<int> at_fault) {
  const int first = worker.first_env, end = first + worker.num_envs;
  const bool known = at_fault && *at_fault >= first && *at_fault < end;
  for (int env = first; env < end; ++env) {
    if ((!known || env == at_fault) && ++envs_[env].failures > options_.max_restarts) return false;
  }
  return true;
}

std::string Recovery::giving_up() const {
  return " (giving up after " + std::to_string(options_.max_restarts) +
         " restarts in a row with no episode completed)";
}

void Recovery::note_answers(const Worker& worker, std::size_t count) {
  envs_[worker.first_env].serial += count;
  envs_[worker.first_env].failures_at_serial = 0;
}

// A sequence may have taken steps first.
void Recovery::note_refusal(Worker& worker) {
  if (const auto serial = std::exchange(worker.refused_at, {}))
    envs_[worker.first_env].serial = *serial;
}

void Recovery::note_seed(int env, const Value& seed) {
  if (!seed.is_null()) envs_[env].seed = seed;
}

void Recovery::note_attribute(int env, const std::string& name, const Value& value) {
  auto& attributes = envs_[env].attributes;
  std::erase_if(attributes, [&](const auto& each) { return each.first == name; });
  attributes.emplace_back(name, value);
}

void Recovery::note_result(int env, bool ended) {
  if ((ended || envs_[env].is_replayed) && !envs_[env].cut_short) envs_[env].failures = 0;
  envs_[env].cut_short = false;
}

}  // namespace agentclient
