// Keeps the failures of a run's environments: each distinct traceback, and a few recordings.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agentclient/vector_env.h"

namespace app {

class Failures {
 public:
  // It writes no traceback for as long as `may_write` is false.
  Failures(std::filesystem::path run, const bool& may_write,
           const agentclient::Environment& environment);
  Failures(const Failures&) = delete;
  ~Failures() { write(); }

  // What to show after a line about `error`: if it is new, its traceback and how to replay it.
  std::string keep(const std::exception& error);

 private:
  // Returns its file, or nothing if there are enough of its kind.
  std::string save_recording(const std::string& kind, const std::string& recording) const;
  void write();

  std::filesystem::path run_;
  const bool& may_write_;
  std::string replay_flags_;
  std::vector<std::pair<std::string, std::string>> unwritten_;  // Causes and tracebacks.
  std::set<std::string> seen_;
};

}  // namespace app
