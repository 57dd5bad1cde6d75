#include "recovery.h"

#include "values.h"

namespace agentclient {

void Recovery::replace(Fleet& fleet, const Results& results, Worker& worker,
                       std::exception_ptr failure) {
  while (true) {
    const EnvError error = reopen(fleet, worker, failure);
    if (options_.on_restart) options_.on_restart(error);
    ++restarts;
    pb::Command command;
    pb::Recover& recover = *command.mutable_recover();
    Value::List observations, seeds;
    for (int env = worker.first_env; env < worker.first_env + worker.num_envs; ++env) {
      observations.push_back(results.observation_of(env));
      seeds.push_back(envs_[env].seed);
      if (results.has_ended(env)) recover.add_ended(env - worker.first_env);
      envs_[env].cut_short = true;
    }
    recover.set_cause(error.what());
    recover.set_observations(pack(observations));
    recover.set_seeds(pack(seeds));
    recover.set_restarts(++envs_[worker.first_env].restarts);
    try {
      if (!std::exchange(worker.moved, {})) worker.session->restart(worker);
      restore_attributes(worker);
      worker.run(command);
      return warn_of_calls();
    } catch (const EnvError&) {
      failure = std::current_exception();
    } catch (const ServerUnavailableError&) {
      failure = std::current_exception();
    }
  }
}

// Counts the failure, and finds the worker another server if it has lost its own.
EnvError Recovery::reopen(Fleet& fleet, Worker& worker, const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const EnvError& own) {
    if (count(worker, own.env_index)) return own;
    throw at_step(EnvError(own.kind, own.what() + giving_up(), own.env_index, own.traceback),
                  own.step);
  } catch (const MovedError&) {  // It has one already, through no fault of its own.
  } catch (const ServerUnavailableError& loss) {
    if (!count(worker, {})) throw ServerUnavailableError(loss.what() + giving_up());
    fleet.evacuate(worker, loss);
  }
  return {EnvError::Kind::kCrashed, what(failure), {}, ""};
}

void Recovery::restore_attributes(Worker& worker) const {
  for (int row = 0; row < worker.num_envs; ++row) {
    for (const auto& [name, value] : envs_[worker.first_env + row].attributes) {
      pb::Command command;
      pb::Attribute& attribute = *command.mutable_attribute();
      attribute.add_rows(row);
      attribute.set_name(name);
      attribute.set_verb(pb::Attribute::SET);
      attribute.set_arguments(pack(Value::List{value}));
      worker.run(command);
    }
  }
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

void Recovery::note_seed(int env, const Value& seed) {
  if (!seed.is_null()) envs_[env].seed = seed;
}

void Recovery::note_attribute(int env, const std::string& name, const Value& value) {
  auto& attributes = envs_[env].attributes;
  std::erase_if(attributes, [&](const auto& each) { return each.first == name; });
  attributes.emplace_back(name, value);
}

void Recovery::note_result(int env, bool ended) {
  if (ended && !envs_[env].cut_short) envs_[env].failures = 0;
  envs_[env].cut_short = false;
}

}  // namespace agentclient
