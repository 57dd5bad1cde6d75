#include "tracebacks.h"

#include <fstream>
#include <sstream>

namespace app {
namespace {

constexpr std::size_t kMostTracebacks = 100;

// Its places and the type of its exception. The message often holds a value that varies.
std::string traceback_identity(const std::string& traceback) {
  std::istringstream lines(traceback);
  std::string places, type;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("  File ")) {
      places += line;
      type.clear();
    } else if (type.empty() && !line.starts_with(' ')) {
      type = line.substr(0, line.find(':'));
    }
  }
  return places + type;
}

}  // namespace

std::string Tracebacks::keep(const std::exception& error) {
  const auto* failure = dynamic_cast<const agentclient::EnvError*>(&error);
  if (!failure) return "";
  const std::string text =
      failure->traceback.substr(0, failure->traceback.find_last_not_of(" \n") + 1);
  if (text.empty() || seen_.size() >= kMostTracebacks ||
      !seen_.insert(traceback_identity(text)).second)
    return "";
  unwritten_.emplace_back(error.what(), text);
  write();
  return '\n' + text;
}

void Tracebacks::write() {
  if (!may_write_) return;
  for (const auto& [cause, text] : std::exchange(unwritten_, {})) {
    std::ostringstream kept;  // From before the run was resumed.
    kept << std::ifstream(file_).rdbuf();
    if (kept.view().find(text) == std::string::npos)
      std::ofstream(file_, std::ios::app) << cause << '\n' << text << "\n\n";
  }
}

}  // namespace app
