// A run directory, as docs/training.md describes it.
//
// The checkpoint is written first, and holds all that the other files need but the episodes. So
// wherever a save is cut off, the run is the one that its checkpoint describes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/agent.h"
#include "config.h"
#include "infos.h"

namespace app {

inline constexpr const char *kConfig = "config.toml", *kPolicy = "policy.safetensors",
                            *kBest = "best.safetensors", *kCheckpoint = "checkpoint.safetensors",
                            *kEpisodes = "episodes.csv", *kEvaluations = "evaluations.csv",
                            *kTracebacks = "tracebacks.txt", *kSummary = "summary.json";

// Throws agent::RunError if there is something in the way of a new run.
void check_unused(const fs::path& path);
fs::path new_directory(std::string env_name, const std::string& algo);

// The first lines of episodes.csv and evaluations.csv.
std::string episodes_header(const std::vector<std::string>& info_keys);
std::string evaluations_header(const std::vector<std::string>& info_keys);
bool is_header(const std::string& line, const std::string& header);

struct Evaluation {
  struct Failure {
    std::int64_t seed;
    std::string cause;
  };

  std::int64_t episodes;  // Without those that failed.
  double mean_return, std_return, min_return, max_return;
  InfoValues info;
  std::vector<Failure> failed;
};

// Holds a lock that keeps a second learner out of the directory.
class Run {
 public:
  explicit Run(fs::path path);
  Run(const Run&) = delete;
  ~Run();

  // Before any of the others.
  void describe(const agent::Settings& settings, const agentclient::Environment& environment);
  void begin(const agent::Agent& agent);
  // It changes no file. The episodes and the rows of evaluations are those up to the checkpoint.
  void resume(std::vector<Episode> episodes, const std::string& evaluations);
  // A resumed run does so after its first update, so that one that fails changes nothing.
  void reopen();
  void add_episodes(const std::vector<Episode>& episodes);
  // Of the last 100 episodes.
  std::optional<double> mean_return() const;
  InfoValues info() const;
  void save(const agent::Agent& agent);
  // Returns whether the agent's policy is the best so far. Of two that tie, the later is.
  bool add_evaluation(const Evaluation& result, const agent::Agent& agent);
  void summarize(const std::string& stopped_by, const std::optional<Evaluation>& evaluation) const;

  struct Best {
    std::int64_t steps;
    double mean_return;
  };

  const fs::path path;
  bool is_open = false;  // Until then, the files are as the last learner left them.
  agent::Counters counters;
  std::int64_t saved_steps = 0;  // As the checkpoint has them.
  std::optional<Best> best;
  std::string transport;
  int workers = 0;

 private:
  std::span<const Episode> recent() const;

  int lock_;
  std::string config_, algo_, env_name_, evaluations_;
  std::vector<std::string> info_keys_;
  std::vector<Episode> episodes_;
};

}  // namespace app
