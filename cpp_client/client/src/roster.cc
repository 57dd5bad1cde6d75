#include "roster.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <fstream>
#include <future>
#include <set>
#include <sstream>
#include <thread>

#include "link.h"
#include "packing.h"

namespace agentclient {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::size_t kMaxFileBytes = 1 << 20;
constexpr double kAnswerSeconds = 10;

// Separated by lines, spaces or commas. A # begins a comment.
std::vector<std::string> read_addresses(const fs::path& path) {
  const std::string name = printable(path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) throw RefusedError("cannot read addresses from " + name);
  std::string text(kMaxFileBytes + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (text.size() > kMaxFileBytes) throw RefusedError(name + " is past the limit of 1048576 bytes");
  if (text.find('\0') != std::string::npos)
    throw RefusedError(name + " is not UTF-8 text; save it as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::ranges::replace(text, '\r', '\n');
  std::ranges::replace(text, ',', ' ');
  std::vector<std::string> addresses;
  std::istringstream lines(text);
  for (std::string line, word; std::getline(lines, line);) {
    for (std::istringstream words(line.substr(0, line.find('#'))); words >> word;) {
      host_of(addresses.emplace_back(word), name + ": ");
    }
  }
  if (addresses.empty()) throw RefusedError(name + " holds no address");
  return addresses;
}

std::set<std::string> announced_in(const fs::path& folder) {
  std::set<std::string> addresses;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
    if (path.extension() != ".address" || path.filename().string().starts_with('.')) continue;
    try {
      for (const std::string& address : read_addresses(path)) addresses.insert(address);
    } catch (const RefusedError&) {  // Its server may have removed it just now.
    }
  }
  return addresses;
}

// Rethrows what no waiting would mend.
void require_hope(const Answer& answer) {
  try {
    if (answer.error) std::rethrow_exception(answer.error);
  } catch (const ServerUnavailableError&) {
  } catch (const AccessDeniedError&) {
    if (!answer.announced) throw;
  }
}

}  // namespace

std::vector<Answer> read_roster(const std::vector<std::string>& entries, bool may_be_missing) {
  std::vector<Answer> found;
  const auto add = [&](const std::string& address, bool announced) {
    if (std::ranges::count(found, address, &Answer::address) == 0)
      found.push_back({address, announced, {}, {}});
  };
  for (const std::string& entry : entries) {
    std::error_code ignored;
    if (entry == "@" || !entry.starts_with('@')) {
      add(entry, false);
    } else if (const fs::path path = entry.substr(1); fs::is_directory(path, ignored)) {
      for (const std::string& address : announced_in(path)) add(address, true);
    } else if (fs::exists(path, ignored) || !may_be_missing) {
      for (const std::string& address : read_addresses(path)) add(address, false);
    }
  }
  return found;
}

void survey(std::vector<Answer>& answers, const Options& options, std::size_t enough) {
  Options brief = options;
  brief.timeout = options.timeout > 0 ? std::min(options.timeout, kAnswerSeconds) : kAnswerSeconds;
  std::deque<grpc::ClientContext> contexts(answers.size());
  std::atomic<std::size_t> answered = 0;
  std::vector<std::future<void>> asked;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    asked.push_back(std::async(std::launch::async, [&, i] {
      try {
        answers[i].server = Connection(answers[i].address, brief).describe(contexts[i]);
        ++answered;
      } catch (const RemoteError&) {
        answers[i].error = std::current_exception();
      }
    }));
  }
  Deadline last_call = Deadline::max();
  for (std::size_t i = 0; i < answers.size(); ++i) {
    while (asked[i].wait_for(20ms) != std::future_status::ready) {
      if (answered >= enough) last_call = std::min(last_call, Clock::now() + 1s);
      if (Clock::now() > last_call) contexts[i].TryCancel();
    }
  }
}

std::vector<Answer> gather(const std::vector<std::string>& entries, const Options& options) {
  if (entries.empty()) throw RefusedError("expected at least one address");
  const int wanted = std::max(options.servers, 1);
  const Deadline deadline = deadline_in(options.timeout);
  for (Deadline tell_at = Clock::now() + 5s;; std::this_thread::sleep_for(250ms)) {
    std::vector<Answer> answers = read_roster(entries, options.servers > 0);
    survey(answers, options, options.servers > 0 ? options.servers : answers.size());
    std::ranges::for_each(answers, require_hope);
    const auto present = std::ranges::count(answers, nullptr, &Answer::error);
    if (present >= wanted) {
      std::erase_if(answers, [](const Answer& each) { return each.announced && each.error; });
      return answers;
    }
    const auto failed =
        std::ranges::find_if(answers, [](const Answer& each) { return !each.server; });
    if (options.servers < 1 && !answers.empty() &&
        std::ranges::none_of(answers, &Answer::announced))
      std::rethrow_exception(failed->error);
    const std::string state = std::to_string(present) + " of " + std::to_string(wanted) +
                              " servers answer at " + printable(entries[0]) +
                              (failed == answers.end() ? "" : " (" + what(failed->error) + ")");
    if (Clock::now() > deadline) throw ServerUnavailableError("after the timeout, only " + state);
    if (Clock::now() > tell_at && options.on_notice) {
      options.on_notice("waiting: " + state);
      tell_at = Deadline::max();
    }
  }
}

std::string what(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& thrown) {
    return thrown.what();
  }
}

}  // namespace agentclient
