// Shows each distinct traceback of a run's environments once, and keeps it in a file.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agentclient/error.h"

namespace app {

class Tracebacks {
 public:
  // It writes nothing for as long as `may_write` is false.
  Tracebacks(std::filesystem::path file, const bool& may_write)
      : file_(std::move(file)), may_write_(may_write) {}
  Tracebacks(const Tracebacks&) = delete;
  ~Tracebacks() { write(); }

  // What to show after a line about `error`: its traceback if that is new, and otherwise nothing.
  std::string keep(const std::exception& error);

 private:
  void write();

  std::filesystem::path file_;
  const bool& may_write_;
  std::vector<std::pair<std::string, std::string>> unwritten_;  // Causes and tracebacks.
  std::set<std::string> seen_;
};

}  // namespace app
