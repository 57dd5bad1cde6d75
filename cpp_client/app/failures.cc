#include "failures.h"

#include <spdlog/fmt/fmt.h>
#include <zlib.h>

#include <fstream>
#include <sstream>

#include "run.h"

namespace app {
namespace {

constexpr std::size_t kMostKinds = 100;
constexpr int kRecordingsEach = 3;

// A name for its places, its signal and its exception's type. Messages hold values that vary.
std::string kind_of(const agentclient::EnvError& error) {
  std::istringstream lines(error.traceback);
  std::string places, type;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("  File ")) {
      places += line;
      type.clear();
    } else if (type.empty() && !line.starts_with(' ')) {
      type = line.substr(0, line.find(':'));
    }
  }
  places += type;
  using Kind = agentclient::EnvError::Kind;
  const char* word = error.kind == Kind::kCrashed    ? "crash"
                     : error.kind == Kind::kTimedOut ? "timeout"
                                                     : "error";
  const auto* bytes = reinterpret_cast<const Bytef*>(places.data());
  return fmt::format("{}-{:08x}", word, crc32_z(error.signal, bytes, places.size()));
}

std::string as_shell_word(const std::string& text) {
  std::string word = "'";
  for (const char each : text) {
    const bool is_control = static_cast<unsigned char>(each) < ' ';
    word += each == '\'' ? "'\\''" : std::string(1, is_control ? '?' : each);
  }
  return word + "'";
}

}  // namespace

Failures::Failures(std::filesystem::path run, const bool& may_write,
                   const agentclient::Environment& environment)
    : run_(std::move(run)), may_write_(may_write) {
  replay_flags_ = " " + as_shell_word("--env=" + environment.source.spec);
  for (const std::string& wrapper : environment.source.wrappers)
    replay_flags_ += " " + as_shell_word("--wrapper=" + wrapper);
}

std::string Failures::keep(const std::exception& error) {
  const auto* failure = dynamic_cast<const agentclient::EnvError*>(&error);
  if (!failure) return "";
  const std::string kind = kind_of(*failure);
  if (seen_.size() >= kMostKinds && !seen_.contains(kind)) return "";
  const std::string file = save_recording(kind, failure->recording);
  if (!seen_.insert(kind).second) return "";
  std::string shown = failure->traceback.substr(0, failure->traceback.find_last_not_of(" \n") + 1);
  if (!shown.empty()) {
    unwritten_.emplace_back(error.what(), shown);
    write();
    shown.insert(0, "\n");
  }
  if (file.empty()) return shown;
  return shown + "\nRun it again with: agentclient replay " + as_shell_word(file) + replay_flags_;
}

std::string Failures::save_recording(const std::string& kind, const std::string& recording) const {
  std::error_code ignored;
  for (int count = 1; count <= kRecordingsEach && !recording.empty(); ++count) {
    const auto path = run_ / "failures" / fmt::format("{}-{}.envrec", kind, count);
    if (std::filesystem::exists(path, ignored)) continue;
    std::filesystem::create_directory(path.parent_path(), ignored);
    return std::ofstream(path, std::ios::binary) << recording << std::flush ? path.string() : "";
  }
  return "";
}

void Failures::write() {
  if (!may_write_) return;
  for (const auto& [cause, text] : std::exchange(unwritten_, {})) {
    std::ostringstream kept;  // From before the run was resumed.
    kept << std::ifstream(run_ / kTracebacks).rdbuf();
    if (kept.view().find(text) == std::string::npos)
      std::ofstream(run_ / kTracebacks, std::ios::app) << cause << '\n' << text << "\n\n";
  }
}

}  // namespace app
