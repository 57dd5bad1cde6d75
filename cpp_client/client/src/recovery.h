// Replaces a vector's failed workers, as long as that seems to help.
#pragma once

#include <vector>

#include "batch.h"
#include "fleet.h"

namespace agentclient {

// Remembers what a new worker must be told. The worker's group decides what follows from it.
class Recovery {
 public:
  explicit Recovery(const Options& options)
      : options_(options), envs_(options.num_envs), restarts_of_(options.num_envs) {}

  // Gives `worker` a new process, or throws the failure that is one too many.
  // `failure` is an EnvError or a ServerUnavailableError.
  void replace(Fleet& fleet, const Batch& batch, Worker& worker, std::exception_ptr failure);
  void note_seed(int env, const Value& seed);
  // An environment that completes an episode has a clean record again.
  void note_result(int env, bool ended);

  int restarts = 0;

 private:
  struct Record {
    Value seed;
    int failures = 0;
    bool cut_short = false;  // Its next episode's end is only a report of failure.
  };

  EnvError reopen(Fleet& fleet, Worker& worker, const std::exception_ptr& failure);
  void count(const Worker& worker, const EnvError& error);

  Options options_;
  std::vector<Record> envs_;
  std::vector<std::uint32_t> restarts_of_;  // By worker.
};

}  // namespace agentclient
