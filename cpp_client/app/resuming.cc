#include "resuming.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

namespace app {
namespace {

using agent::RunError;

// For those who can do without it: empty if it is missing or damaged.
agent::About find_checkpoint(const fs::path& run) {
  try {
    return agent::read_about(run / kCheckpoint);
  } catch (const RunError&) {
    return {};
  }
}

const char* remedy(const agent::About& checkpoint) {
  return checkpoint.config ? "Restore it, or delete it to go on with the checkpoint's copy"
                           : "Restore it to go on";
}

Config config_beside(const fs::path& run, const agent::About& checkpoint) {
  const fs::path file = run / kConfig;
  const std::optional<std::string>& copy = checkpoint.config;
  if (!copy && !fs::is_regular_file(file))
    throw RunError(fmt::format("{} is not a run directory: it has no {}", run.string(), kConfig));
  const std::string text = fs::exists(file) ? read_text(file) : "";
  if (copy && copy->starts_with(text) &&
      copy->find_first_not_of(" \n", text.size()) != std::string::npos) {
    spdlog::warn("{} is missing or cut short, so using the checkpoint's copy of it", file.string());
    return parse_config(*copy, file);
  }
  Config config = parse_config(text, file);
  const auto damaged = [&](const std::string& what) {
    return RunError(
        fmt::format("{} is damaged: it has no {}. {}", file.string(), what, remedy(checkpoint)));
  };
  const std::set<std::string> not_in_format_1 = {"action_mask", "log_info", "eval_every"};
  const Value given = config.settings;
  for (const agent::Field& field : agent::fields()) {
    if (!given.find(field.key) && !not_in_format_1.contains(field.key)) throw damaged(field.key);
  }
  if (!config.environment.find("spec")) throw damaged("[environment]");
  return config;
}

// The first setting that differs, of those that a resumed run keeps. Empty if there is none.
std::string forbidden_change(const agent::Settings& before, const agent::Settings& after) {
  const std::set<std::string> may_change = {
      "steps",      "stop_at_threshold", "learning_rate",
      "device",     "threads",           "checkpoint_seconds",
      "eval_every", "eval_episodes",     "eval_deterministic"};
  for (const agent::Field& field : agent::fields()) {
    const auto differs = [&](auto member) { return before.*member != after.*member; };
    if (std::visit(differs, field.member) && !may_change.contains(field.key)) return field.key;
  }
  return "";
}

// Takes a line's cells from its front.
class Cells {
 public:
  explicit Cells(std::string_view line) : rest_(line) {}

  template <class T>
  bool read(T& number) {
    const std::string_view cell = next();
    const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
    return error == std::errc() && end == cell.data() + cell.size();
  }

  bool read(std::optional<double>& number) {
    if (ended_) return false;
    return rest_.empty() || rest_[0] == ',' ? next().empty() : read(number.emplace());
  }

 private:
  std::string_view next() {
    const std::size_t comma = rest_.find(',');
    ended_ = comma == std::string::npos;
    return std::exchange(rest_, ended_ ? "" : rest_.substr(comma + 1)).substr(0, comma);
  }

  std::string_view rest_;
  bool ended_ = false;
};

// A last line without its end is left out: its writer was killed.
bool read_whole_line(std::istream& file, std::string& line) {
  if (!std::getline(file, line) || file.eof()) return false;
  if (line.ends_with('\r')) line.pop_back();
  return true;
}

// A spreadsheet may quote any cell. None of ours holds a comma or a quote.
std::string unquoted(std::string line) {
  std::erase_if(line, [](char each) { return each == '"' || each == '\r'; });
  return line;
}

}  // namespace

Config run_config(const fs::path& run) { return config_beside(run, find_checkpoint(run)); }

Config config_to_resume(const fs::path& run, const Value::Map& chosen) {
  const agent::About checkpoint = agent::read_about(run / kCheckpoint);
  Config config = config_beside(run, checkpoint);
  const std::string file = (run / kConfig).string();
  agent::Settings settings;
  settings.apply(config.settings);
  if (checkpoint.config) {
    const Config saved = parse_config(*checkpoint.config, run / kCheckpoint);
    agent::Settings before;
    before.apply(saved.settings);
    if (const std::string key = forbidden_change(before, settings); !key.empty()) {
      throw RunError(fmt::format("{} has another {} than the run was trained with. {}", file, key,
                                 remedy(checkpoint)));
    }
    if (!config.has_environment_of(saved)) {
      throw RunError(fmt::format("{} has another [environment] than the run was trained in. {}",
                                 file, remedy(checkpoint)));
    }
  }
  agent::Settings after = settings;
  after.apply(chosen);
  if (const std::string key = forbidden_change(settings, after); !key.empty())
    throw RunError("a resumed run keeps its " + key);
  config.settings = settings.to_map();
  return config;
}

std::vector<Episode> episodes_to_resume(const fs::path& run, const agent::Counters& counters,
                                        const std::vector<std::string>& info_keys) {
  const std::string name = (run / kEpisodes).string();
  if (counters.episodes == 0) return {};
  if (!fs::exists(name)) {
    spdlog::warn("there is no {}, so going on without the earlier episodes", name);
    return {};
  }
  const auto damaged = [&](const std::string& how) {
    return RunError(fmt::format(
        "{} is damaged: {}. Restore it, or delete it to go on without the earlier episodes", name,
        how));
  };
  std::ifstream file(name);
  if (!file) throw RunError("cannot read " + name);
  std::string line;
  if (read_whole_line(file, line) && !is_header(unquoted(line), episodes_header(info_keys)))
    throw damaged("its columns are not " + episodes_header(info_keys));
  std::vector<Episode> episodes;
  while (std::ssize(episodes) < counters.episodes && read_whole_line(file, line)) {
    Episode& each = episodes.emplace_back();
    each.info.resize(info_keys.size());
    Cells row(line);
    if (!(row.read(each.step) && row.read(each.env) && row.read(each.total_reward) &&
          row.read(each.length) &&
          std::ranges::all_of(each.info, [&](auto& value) { return row.read(value); }))) {
      throw damaged(fmt::format("line {} is no episode", episodes.size() + 1));
    }
  }
  if (std::ssize(episodes) < counters.episodes) {
    throw damaged(fmt::format("it has {} of the checkpoint's {} episodes", episodes.size(),
                              counters.episodes));
  }
  if (episodes.back().step > counters.steps) {  // Format 1 has no checksum for counters.
    throw RunError(fmt::format(
        "{} or {} is damaged: the checkpoint is at step {}, but its last episode ended at step {}",
        (run / kCheckpoint).string(), name, counters.steps, episodes.back().step));
  }
  return episodes;
}

std::string evaluations_to_resume(const fs::path& run, std::int64_t steps,
                                  const std::vector<std::string>& info_keys) {
  const std::string name = (run / kEvaluations).string(), header = evaluations_header(info_keys);
  if (!fs::exists(name)) return "";
  const auto damaged = [&](const std::string& how) {
    return RunError(fmt::format(
        "{} is damaged: {}. Restore it, or delete it to go on without the earlier evaluations",
        name, how));
  };
  std::ifstream file(name);
  std::string line, rows;
  if (!std::getline(file, line) || !is_header(unquoted(line), header))
    throw damaged("its first line is not " + header);
  const auto commas = std::ranges::count(header, ',');
  for (int number = 2; std::getline(file, line); ++number) {
    line = unquoted(line);
    if (line.find_first_not_of(',') == std::string::npos) continue;
    std::int64_t step = 0;
    InfoValues values(commas);
    Cells row(line);
    if (std::ranges::count(line, ',') != commas || !row.read(step) ||
        !std::ranges::all_of(values, [&](auto& value) { return row.read(value); })) {
      throw damaged(fmt::format("row {} is no evaluation", number));
    }
    if (step <= steps) rows += line + '\n';
  }
  return rows;
}

bool has_ended(const fs::path& run, const agent::Counters& counters) {
  try {
    const auto summary = nlohmann::json::parse(read_text(run / kSummary));
    return summary.at("steps") == counters.steps && summary.at("stopped_by") != "error" &&
           summary.at("stopped_by") != "interrupt" &&
           !agent::is_behind(run / kPolicy, run / kCheckpoint);
  } catch (const std::exception&) {
    return false;
  }
}

fs::path newest_policy(const fs::path& run) {
  if (!find_checkpoint(run).counters) return run / kPolicy;
  if (fs::exists(run / kPolicy)) {
    if (!agent::is_behind(run / kPolicy, run / kCheckpoint)) return run / kPolicy;
    spdlog::warn("{} is older than the run's checkpoint, so using that", (run / kPolicy).string());
  }
  return run / kCheckpoint;
}

}  // namespace app
