// A run directory, as docs/training.md describes it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "collector.h"

namespace app {

namespace fs = std::filesystem;
using agentclient::Value;

inline constexpr const char *kConfig = "config.toml", *kPolicy = "policy.safetensors",
                            *kCheckpoint = "checkpoint.safetensors", *kEpisodes = "episodes.csv",
                            *kSummary = "summary.json";

struct Config {
  Value::Map settings;  // Only those that the file gives.
  std::string env_name;
  Value environment;  // The file's table, or null.

  // Whether the file was made for an environment other than this one.
  bool is_for_another(const agentclient::Environment& actual) const;
};

// These throw agent::RunError.
Config read_config(const fs::path& path);
std::string read_text(const fs::path& path);
void check_unused(const fs::path& path);

fs::path new_directory(std::string env_name, const std::string& algo);

struct Evaluation {
  std::int64_t episodes;
  double mean_return, std_return, min_return, max_return;
};

// Holds a lock that keeps a second learner out of the directory.
class Run {
 public:
  explicit Run(fs::path path);
  Run(const Run&) = delete;
  ~Run();

  // Writes the config, and forgets any episodes after the first `kept`.
  void begin(const agent::Settings& settings, const agentclient::Environment& environment,
             std::int64_t kept);
  void add_episodes(const std::vector<Episode>& episodes);
  std::optional<double> mean_return() const;  // Of the last 100 episodes.
  void save(const agent::Agent& agent) const;
  void summarize(const std::string& transport, const std::string& stopped_by,
                 const std::optional<Evaluation>& evaluation) const;

  const fs::path path;
  agent::Counters counters;

 private:
  int lock_;
  std::string algo_, env_name_;
  std::vector<double> returns_;
};

}  // namespace app
