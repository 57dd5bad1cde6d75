#include "recovery.h"

#include "packing.h"

namespace agentclient {

void Recovery::replace(Session& session, const Batch& batch, Worker& worker, EnvError error) {
  while (true) {
    count(worker, error);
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
    recover.set_restarts(++restarts_of_[worker.index]);
    try {
      session.restart(worker);
      session.post(worker, command);
      session.finish(worker);
      return;
    } catch (const EnvError& another) {
      error = another;
    }
  }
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
