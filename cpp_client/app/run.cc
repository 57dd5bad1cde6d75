#include "run.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

namespace app {
namespace {

using agent::RunError;

constexpr std::uintmax_t kMostBytes = 1 << 20;

Value::Map environment_table(const agentclient::Environment& environment) {
  const agentclient::Source& source = environment.source;
  const auto list = [](const std::vector<std::string>& items) {
    return Value::List(items.begin(), items.end());
  };
  return {{"name", environment.name},      {"spec", source.spec},
          {"kwargs", list(source.kwargs)}, {"wrappers", list(source.wrappers)},
          {"preset", source.preset},       {"preset_options", list(source.preset_options)},
          {"isolate", source.isolate},     {"native_vector", source.native_vector}};
}

// An [environment] table's options, however its user spelt the way to each file.
std::map<std::string, std::string> identity(const Value& table) {
  std::map<std::string, std::string> facts;
  for (const std::string key : {"spec", "preset", "wrappers", "kwargs", "preset_options"}) {
    const Value* given = table.find(key);
    if (!given) continue;
    const auto* list = std::get_if<Value::List>(&given->variant());
    for (const Value& item : list ? *list : Value::List{*given}) {
      const std::string& text = item.text();
      if (key == "kwargs" || key == "preset_options") {
        facts[key + text.substr(0, text.find('='))] = text;
      } else if (!text.empty()) {
        const std::size_t file = text.find(".py:");
        facts[key] += ' ' + text.substr(file == std::string::npos ? 0 : text.rfind('/', file) + 1);
      }
    }
  }
  return facts;
}

}  // namespace

bool Config::is_for_another(const agentclient::Environment& actual) const {
  return !environment.is_null() && identity(environment) != identity(environment_table(actual));
}

std::string read_text(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad()) throw RunError("cannot read " + path.string());
  text.resize(file.gcount());
  if (text.size() > kMostBytes)
    throw RunError(fmt::format("{} is larger than {} bytes, the limit", path.string(), kMostBytes));
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

Config read_config(const fs::path& path) {
  const std::string text = read_text(path);
  Config config;
  try {
    for (auto& [key, value] : agent::parse_toml(text)) {
      if (key == "format") {
        const auto* format = std::get_if<std::int64_t>(&value.variant());
        agent::check_format(format ? *format : 0);
      } else if (key != "environment") {
        config.settings.emplace_back(key, value);
      } else {
        config.environment = value;
        if (const Value* name = value.find("name")) config.env_name = name->text();
      }
    }
    agent::Settings().apply(config.settings);
  } catch (const std::invalid_argument& error) {
    throw RunError(path.string() + ": " + error.what());
  }
  return config;
}

void check_unused(const fs::path& path) {
  if (fs::exists(path) && !(fs::is_directory(path) && fs::is_empty(path))) {
    throw RunError(path.string() +
                   " exists, and a run is never overwritten. Choose another --out, or continue "
                   "that run with --resume");
  }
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

void Run::begin(const agent::Settings& settings, const agentclient::Environment& environment,
                std::int64_t kept) {
  std::string rows = "step,env,return,length\n", line;
  std::ifstream old(path / kEpisodes);
  std::getline(old, line);
  while (std::ssize(returns_) < kept && std::getline(old, line)) {
    if (std::sscanf(line.c_str(), "%*d,%*d,%lf", &returns_.emplace_back()) != 1) {
      throw RunError(fmt::format("cannot read line {} of {}", returns_.size() + 1,
                                 (path / kEpisodes).string()));
    }
    rows += line + '\n';
  }
  Value::Map table = settings.to_map();
  table.emplace_back("format", agent::kFormat);
  table.emplace_back("environment", environment_table(environment));
  agent::write_atomically(path / kConfig, agent::format_toml(table));
  agent::write_atomically(path / kEpisodes, rows);
  algo_ = settings.algo;
  env_name_ = environment.name;
}

void Run::add_episodes(const std::vector<Episode>& episodes) {
  if (episodes.empty()) return;
  std::ofstream file(path / kEpisodes, std::ios::app);
  for (const auto& [step, env, total_reward, length] : episodes) {
    file << fmt::format("{},{},{},{}\n", step, env, total_reward, length);
    returns_.push_back(total_reward);
  }
  if (!file.flush()) throw RunError("cannot write " + (path / kEpisodes).string());
  counters.episodes = std::ssize(returns_);
}

std::optional<double> Run::mean_return() const {
  const auto recent = std::span(returns_).last(std::min<std::size_t>(returns_.size(), 100));
  if (recent.empty()) return {};
  return std::accumulate(recent.begin(), recent.end(), 0.0) / static_cast<double>(recent.size());
}

void Run::save(const agent::Agent& agent) const {
  agent.save_checkpoint(path / kCheckpoint, counters);
  agent.save_policy(path / kPolicy);
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Evaluation, episodes, mean_return, std_return, min_return,
                                   max_return)

void Run::summarize(const std::string& transport, const std::string& stopped_by,
                    const std::optional<Evaluation>& evaluation) const {
  const auto or_null = [](const auto& maybe) {
    return maybe ? nlohmann::json(*maybe) : nlohmann::json();
  };
  const nlohmann::json summary = {{"format", agent::kFormat},
                                  {"algo", algo_},
                                  {"env", env_name_},
                                  {"transport", transport},
                                  {"stopped_by", stopped_by},
                                  {"evaluation", or_null(evaluation)},
                                  {"steps", counters.steps},
                                  {"episodes", counters.episodes},
                                  {"seconds", counters.seconds},
                                  {"restarts", counters.restarts},
                                  {"mean_return", or_null(mean_return())}};
  agent::write_atomically(path / kSummary, summary.dump(2) + '\n');
}

}  // namespace app
