#include "recovery.h"

#include "packing.h"

namespace agentclient {

void Recovery::replace(Fleet& fleet, const Batch& batch, Worker& worker,
                       std::exception_ptr failure) {
  while (true) {
    const EnvError error = reopen(fleet, worker, failure);
    if (options_.on_restart) options_.on_restart(error);
    ++restarts;
    Value::List observations, seeds;
    for (int env = worker.first_env; env < worker.first_env + worker.num_envs; ++env) {
      observations.push_back(batch.observation_of(env));
      seeds.push_back(envs_[env].seed);
      envs_[env].cut_short = true;
    }
    pb::Command command;
    pb::Recover& recover = *command.mutable_recover();
    recover.set_cause(error.what());
    recover.set_observations(pack(observations));
    recover.set_seeds(pack(seeds));
    recover.set_restarts(++restarts_of_[fleet.number_of(worker)]);
    try {
      if (!std::exchange(worker.moved, {})) worker.session->restart(worker);
      worker.session->post(worker, command);
      worker.session->finish(worker);
      return;
    } catch (const EnvError&) {
      failure = std::current_exception();
    } catch (const ServerUnavailableError&) {
      failure = std::current_exception();
    }
  }
}

// Counts the failure, and finds the worker another server if it has lost its own.
EnvError Recovery::reopen(Fleet& fleet, Worker& worker, const std::exception_ptr& failure) {
  EnvError error(EnvError::Kind::kCrashed, what(failure), {}, "");
  try {
    std::rethrow_exception(failure);
  } catch (const EnvError& own) {
    count(worker, error = own);
  } catch (const MovedError&) {  // It has one already, through no fault of its own.
  } catch (const ServerUnavailableError& loss) {
    fleet.evacuate(worker, loss);
    count(worker, error);
  }
  return error;
}

void Recovery::count(const Worker& worker, const EnvError& error) {
  const int first = worker.first_env, end = first + worker.num_envs;
  const bool known = error.env_index && *error.env_index >= first && *error.env_index < end;
  for (int env = first; env < end; ++env) {
    if ((!known || env == error.env_index) && ++envs_[env].failures > options_.max_restarts) {
      const std::string why = " (giving up after " + std::to_string(options_.max_restarts) +
                              " restarts in a row with no episode completed)";
      throw EnvError(error.kind, error.what() + why, error.env_index, error.traceback);
    }
  }
}

void Recovery::note_seed(int env, const Value& seed) {
  if (!seed.is_null()) envs_[env].seed = seed;
}

void Recovery::note_result(int env, bool ended) {
  if (ended && !envs_[env].cut_short) envs_[env].failures = 0;
  envs_[env].cut_short = false;
}

}  // namespace agentclient
