#include "addresses.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <fstream>
#include <future>
#include <sstream>
#include <thread>

#include "deadline.h"
#include "placement.h"
#include "values.h"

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

// Each address, and the instance id at the end of its file's name, if there is one.
std::vector<std::pair<std::string, std::string>> announced_in(const fs::path& folder) {
  std::vector<std::pair<std::string, std::string>> found;
  std::error_code ignored;
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder, ignored), {})) {
    if (path.extension() != ".address" || path.filename().string().starts_with('.')) continue;
    const std::string stem = path.stem(), word = stem.substr(stem.rfind('-') + 1);
    const bool is_id = word.size() == 32 && word.find_first_not_of("0123456789abcdef") == word.npos;
    try {
      for (const std::string& each : read_addresses(path))
        found.emplace_back(each, is_id ? word : "");
    } catch (const RefusedError&) {  // Its server may have removed it just now.
    }
  }
  return found;
}

// Only the address tells of a server that is absent.
std::string identity(const Answer& answer) {
  if (answer.server && !answer.server->instance_id().empty()) return answer.server->instance_id();
  return without_alias(answer.address);
}

void mark_as_taken(Answer& answer) {
  answer.server.reset();
  answer.error = std::make_exception_ptr(
      ServerUnavailableError("another server than the one announced has taken " + answer.address));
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

std::vector<Answer> ServerList::read(bool may_be_missing) {
  std::vector<Answer> found;
  std::map<std::string, std::set<std::string>> expected;
  const auto add = [&](const std::string& address, bool announced, const std::string& id = {}) {
    if (!expected.contains(address)) found.push_back({address, announced, {}, {}});
    std::ranges::find(found, address, &Answer::address)->announced &= announced;
    expected[address].insert(id);
  };
  for (const std::string& entry : entries_) {
    std::error_code ignored;
    if (entry == "@" || !entry.starts_with('@')) {
      add(entry, false);
    } else if (const fs::path path = entry.substr(1); fs::is_directory(path, ignored)) {
      for (const auto& [address, id] : announced_in(path)) {
        note_listing(entry, address);
        add(address, true, id);
      }
    } else if (fs::exists(path, ignored) || !may_be_missing) {
      for (const std::string& address : read_addresses(path)) {
        note_listing(entry, address);
        add(address, false);
      }
    }
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [address, ids] : expected) expected_[address] = ids;
  return found;
}

void ServerList::ask(Answer& answer, grpc::ClientContext& context) try {
  Options brief = options_;
  brief.timeout = brief.timeout > 0 ? std::min(brief.timeout, kAnswerSeconds) : kAnswerSeconds;
  const pb::Server& server =
      answer.server.emplace(Connection(answer.address, brief).describe(context));
  const std::lock_guard lock(mutex_);
  const std::set<std::string>& ids = expected_[answer.address];
  if (!ids.empty() && !ids.contains("") && !ids.contains(server.instance_id()))
    mark_as_taken(answer);
} catch (const RemoteError&) {
  answer.error = std::current_exception();
}

void ServerList::survey(std::vector<Answer>& answers, std::size_t enough) {
  std::deque<grpc::ClientContext> contexts(answers.size());
  std::set<std::string> present;
  std::vector<std::future<void>> asked;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    asked.push_back(std::async(std::launch::async, [&, i] {
      ask(answers[i], contexts[i]);
      const std::lock_guard lock(mutex_);
      if (answers[i].server) present.insert(identity(answers[i]));
    }));
  }
  Deadline last_call = Deadline::max();
  for (std::size_t i = 0; i < answers.size(); ++i) {
    while (asked[i].wait_for(20ms) != std::future_status::ready) {
      if (const std::lock_guard lock(mutex_); present.size() >= enough)
        last_call = std::min(last_call, Clock::now() + 1s);
      if (cancelled_ || Clock::now() > last_call) contexts[i].TryCancel();
    }
  }
  const std::lock_guard lock(mutex_);
  for (const Answer& each : answers) first_addresses_.emplace(identity(each), each.address);
  std::erase_if(answers, [this](const Answer& each) {
    return first_addresses_[identity(each)] != each.address;
  });
}

// An announcement without an id is stale if its server is unlike one that is certain.
void ServerList::doubt_strangers(std::vector<Answer>& answers) {
  const std::lock_guard lock(mutex_);
  const auto is_certain = [this](const Answer& each) {
    if (!each.server) return false;
    const std::string& id = each.server->instance_id();
    return !each.announced || (!id.empty() && expected_[each.address].contains(id));
  };
  const auto certain = std::ranges::find_if(answers, is_certain);
  if (certain == answers.end()) return;
  const pb::Server model = certain->server.value_or(pb::Server());
  for (Answer& each : answers) {
    if (!is_certain(each) && each.server && !share_spaces(model, *each.server)) mark_as_taken(each);
  }
}

std::vector<Answer> ServerList::gather() {
  if (entries_.empty()) throw RefusedError("expected at least one address");
  require_spare_descriptors();
  const int wanted = std::max(options_.servers, 1);
  const Deadline deadline = deadline_in(options_.timeout);
  for (Deadline tell_at = Clock::now() + 5s;; std::this_thread::sleep_for(250ms)) {
    std::vector<Answer> answers = read(options_.servers > 0);
    survey(answers, options_.servers > 0 ? options_.servers : answers.size());
    doubt_strangers(answers);
    std::ranges::for_each(answers, require_hope);
    const auto present = std::ranges::count(answers, nullptr, &Answer::error);
    if (present >= wanted) {
      std::erase_if(answers, [](const Answer& each) { return each.announced && each.error; });
      return answers;
    }
    const auto failed =
        std::ranges::find_if(answers, [](const Answer& each) { return !each.server; });
    if (options_.servers < 1 && !answers.empty() &&
        std::ranges::none_of(answers, &Answer::announced))
      std::rethrow_exception(failed->error);
    const std::string state = std::to_string(present) + " of " + std::to_string(wanted) +
                              " servers answer at " + printable(entries_[0]) +
                              (failed == answers.end() ? "" : " (" + what(failed->error) + ")");
    if (Clock::now() > deadline) throw ServerUnavailableError("after the timeout, only " + state);
    if (Clock::now() > tell_at && options_.on_notice) {
      options_.on_notice("waiting: " + state);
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
