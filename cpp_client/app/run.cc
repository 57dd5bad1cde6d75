#include "run.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "interrupts.h"

namespace app {
namespace {

using agent::RunError;
using nlohmann::json;

// A spreadsheet may start a cell after a semicolon or a space, and would run a formula there.
std::string as_text(const std::string& names) {
  std::string text;
  for (const char each : names) {
    const bool starts_cell = text.ends_with(';') || text.ends_with(' ');
    if (starts_cell && std::string_view("=+@-").find(each) != std::string::npos) text += '\'';
    text += each;
  }
  return text;
}

std::string header(const std::vector<std::string>& columns, const std::vector<std::string>& keys) {
  std::string line = fmt::format("{}", fmt::join(columns, ","));
  for (const std::string& key : keys)
    line += (std::ranges::count(columns, key) ? ",info." : ",") + key;
  return as_text(line);
}

// The cells hold numbers only, so that no text of an environment's can reach a spreadsheet.
std::string cells(const InfoValues& values) {
  std::string text;
  for (const auto& value : values) text += value ? fmt::format(",{}", *value) : ",";
  return text;
}

std::string rows(const std::vector<Episode>& episodes) {
  std::string text;
  for (const auto& [step, env, total_reward, length, info] : episodes)
    text += fmt::format("{},{},{},{}{}\n", step, env, total_reward, length, cells(info));
  return text;
}

template <class T>
json or_null(const std::optional<T>& maybe) {
  return maybe ? json(*maybe) : json();
}

json by_key(const std::vector<std::string>& keys, const InfoValues& values) {
  json means = json::object();
  for (std::size_t key = 0; key < keys.size(); ++key) means[keys[key]] = or_null(values[key]);
  return means;
}

}  // namespace

// A learner that was killed in its very first save has left nothing worth keeping.
void check_unused(const fs::path& path) {
  const auto is_leftover = [](const fs::directory_entry& entry) {
    return entry.path().filename() == agent::partial_name(kCheckpoint);
  };
  if (fs::exists(path) &&
      !(fs::is_directory(path) && std::all_of(fs::directory_iterator(path), {}, is_leftover))) {
    throw RunError(path.string() +
                   " exists, and a run is never overwritten. Choose another --out, or continue "
                   "that run with --resume");
  }
}

std::string episodes_header(const std::vector<std::string>& info_keys) {
  return header({"step", "env", "return", "length"}, info_keys);
}

std::string evaluations_header(const std::vector<std::string>& info_keys) {
  return header({"step", "mean_return", "std_return", "min_return", "max_return"}, info_keys);
}

bool is_header(const std::string& line, const std::string& header) {
  return as_text(line.starts_with("\xEF\xBB\xBF") ? line.substr(3) : line) == header;
}

fs::path new_directory(std::string env_name, const std::string& algo) {
  std::ranges::replace_if(
      env_name, [](unsigned char c) { return !std::isalnum(c) && c != '-'; }, '_');
  const std::string stem = fmt::format("runs/{:.80}-{}-{:%Y%m%d-%H%M%S}", env_name, algo,
                                       fmt::localtime(std::time(nullptr)));
  fs::path path = stem;
  for (int attempt = 2; !fs::create_directories(path); ++attempt)
    path = fmt::format("{}-{}", stem, attempt);
  return path;
}

Run::Run(fs::path directory) : path(std::move(directory)) {
  fs::create_directories(path);
  lock_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  // Any other error is a network file system without locks.
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock_);
    throw RunError("another process is training in " + path.string());
  }
}

Run::~Run() { close(lock_); }

void Run::describe(const agent::Settings& settings, const agentclient::Environment& environment) {
  config_ = format_config(settings, environment);
  algo_ = settings.algo;
  env_name_ = environment.name;
  info_keys_ = settings.log_info;
  evaluations_ = evaluations_header(info_keys_) + '\n';
}

void Run::begin(const agent::Agent& agent) {
  const Saving saving;
  agent.save_checkpoint(path / kCheckpoint, counters, config_);
  reopen();
  agent.save_policy(path / kPolicy, {.steps = 0});
}

void Run::reopen() {
  if (std::exchange(is_open, true)) return;
  const Saving saving;
  fs::remove(path / kSummary);  // It tells how the run ended, which is now open.
  agent::write_atomically(path / kConfig, config_);
  agent::write_atomically(path / kEpisodes, episodes_header(info_keys_) + '\n' + rows(episodes_));
  if (fs::exists(path / kEvaluations)) agent::write_atomically(path / kEvaluations, evaluations_);
}

void Run::resume(std::vector<Episode> episodes, const std::string& evaluations) {
  episodes_ = std::move(episodes);
  counters.episodes = std::ssize(episodes_);
  saved_steps = counters.steps;
  evaluations_ += evaluations;
  try {
    const agent::About about =
        fs::exists(path / kBest) ? agent::read_about(path / kBest) : agent::About();
    if (about.mean_return) best = Best{about.steps.value_or(0), *about.mean_return};
  } catch (const RunError& error) {
    spdlog::warn("{}. The next evaluation will replace it", error.what());
  }
}

void Run::add_episodes(const std::vector<Episode>& episodes) {
  if (episodes.empty()) return;
  std::ofstream file(path / kEpisodes, std::ios::app);
  if (!(file << rows(episodes)).flush())
    throw RunError("cannot write " + (path / kEpisodes).string());
  episodes_.insert(episodes_.end(), episodes.begin(), episodes.end());
  counters.episodes = std::ssize(episodes_);
}

std::span<const Episode> Run::recent() const {
  return std::span(episodes_).last(std::min<std::size_t>(episodes_.size(), 100));
}

std::optional<double> Run::mean_return() const {
  if (episodes_.empty()) return {};
  long double sum = 0;
  for (const Episode& episode : recent()) sum += episode.total_reward;
  return static_cast<double>(sum / recent().size());
}

InfoValues Run::info() const { return info_means(info_keys_.size(), recent()); }

void Run::save(const agent::Agent& agent) {
  const Saving saving;
  agent::sync(path / kEpisodes);
  agent.save_checkpoint(path / kCheckpoint, counters, config_);
  saved_steps = counters.steps;
  agent.save_policy(path / kPolicy, {.steps = counters.steps});
}

bool Run::add_evaluation(const Evaluation& result, const agent::Agent& agent) {
  const double mean = result.mean_return;
  const bool is_best = std::isfinite(mean) && (!best || mean >= best->mean_return);
  if (is_best) {
    agent.save_policy(path / kBest, {.steps = counters.steps, .mean_return = mean});
    best = Best{counters.steps, mean};
  }
  evaluations_ += fmt::format("{},{},{},{},{}{}\n", counters.steps, mean, result.std_return,
                              result.min_return, result.max_return, cells(result.info));
  agent::write_atomically(path / kEvaluations, evaluations_);
  return is_best;
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Evaluation, episodes, mean_return, std_return, min_return,
                                   max_return)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Evaluation::Failure, seed, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Run::Best, steps, mean_return)

void Run::summarize(const std::string& stopped_by,
                    const std::optional<Evaluation>& evaluation) const {
  const Saving saving;
  json summary = {{"format", agent::kFormat},
                  {"algo", algo_},
                  {"env", env_name_},
                  {"transport", transport},
                  {"workers", workers},
                  {"stopped_by", stopped_by},
                  {"evaluation", or_null(evaluation)},
                  {"steps", counters.steps},
                  {"episodes", counters.episodes},
                  {"seconds", counters.seconds},
                  {"restarts", counters.restarts},
                  {"mean_return", or_null(mean_return())},
                  {"info", by_key(info_keys_, info())},
                  {"best", or_null(best)}};
  if (evaluation) summary["evaluation"]["info"] = by_key(info_keys_, evaluation->info);
  if (evaluation && !evaluation->failed.empty())
    summary["evaluation"]["failed"] = evaluation->failed;
  agent::write_atomically(path / kSummary,
                          summary.dump(2, ' ', false, json::error_handler_t::replace) + '\n');
}

}  // namespace app
