// Replaces a vector's failed workers, as long as that seems to help.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "fleet.h"
#include "results.h"

namespace agentclient {

// Remembers what a new worker must be told. The worker's group decides what follows from it.
class Recovery {
 public:
  // What a new worker is told about one environment.
  struct Record {
    Value seed;
    // What set_attr set, such as a curriculum. In order, as one may depend on another.
    std::vector<std::pair<std::string, Value>> attributes;
    bool cut_short = false;    // Its next episode's end is only a report of failure.
    int failures = 0;          // Since it last completed an episode.
    bool is_replayed = false;  // Its next step clears its failures.
    // These are of a worker, and stand with its first environment.
    std::uint32_t restarts = 0;  // Those that lost episodes.
    std::uint64_t serial = 0;    // Of its journal, as far as its answers have come.
    int failures_at_serial = 0;
  };
  using Memory = std::vector<Record>;

  explicit Recovery(const Options& options) : options_(options), envs_(options.num_envs) {}

  // Gives `worker` a new process, or throws the failure that is one too many.
  // `failure` is an EnvError or a ServerUnavailableError.
  void replace(Fleet& fleet, const Results& results, Worker& worker, std::exception_ptr failure);
  // Whether a command whose worker has died is to be given to a new one.
  bool repeats_command(const Worker& worker, const EnvError& error) const;
  void note_answers(const Worker& worker, std::size_t count);
  void note_refusal(Worker& worker);
  void note_seed(int env, const Value& seed);
  void note_attribute(int env, const std::string& name, const Value& value);
  void note_call(const std::string& name) { called_.insert(name); }
  // An environment that completes an episode has a clean record again.
  void note_result(int env, bool ended);
  // For a snapshot.
  const Memory& memory() const { return envs_; }
  void put_back(const Memory& memory) { envs_ = memory; }

  int restarts = 0;

 private:
  EnvError reopen(Fleet& fleet, Worker& worker, const std::exception_ptr& failure);
  bool is_repeat(const Worker& worker, const EnvError& error) const;
  pb::Replay describe_loss(const Results& results, const Worker& worker, const char* cause) const;
  // Each returns the rows whose episodes are lost.
  std::vector<int> restore_state(const Results& results, Worker& worker, pb::Replay loss);
  std::vector<int> replay(Worker& worker, const pb::Replay& loss) const;
  void warn_of_calls();
  bool count(const Worker& worker, std::optional<int> at_fault);
  std::string giving_up() const;

  Options options_;
  Memory envs_;
  std::set<std::string> called_, warned_ = {"render", "action_masks"};  // Those change nothing.
};

}  // namespace agentclient
