#include "agent/settings.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "presets.h"

namespace agent {
namespace {

constexpr double kHuge = 0x1p62, kTiny = std::numeric_limits<double>::min();

double number(const Field& field, const Value& value, bool whole) {
  const auto* real = std::get_if<double>(&value.variant());
  if (!real && !std::holds_alternative<std::int64_t>(value.variant()))
    throw RunError(field.key + " must be a number");
  // TOML reads `steps = 1e6` as a float.
  if (whole && real && *real != std::floor(*real))
    throw RunError(field.key + " must be a whole number");
  if (!(value.number() >= field.least && value.number() <= field.most)) {
    throw RunError(field.key + " = " + std::to_string(value.number()) + " is out of range");
  }
  return value.number();
}

void assign(const Field& field, const Value& value, double& target) {
  target = number(field, value, false);
}

void assign(const Field& field, const Value& value, std::int64_t& target) {
  target = static_cast<std::int64_t>(number(field, value, true));
  if (const auto* exact = std::get_if<std::int64_t>(&value.variant())) target = *exact;
}

void assign(const Field& field, const Value& value, bool& target) {
  if (!std::holds_alternative<bool>(value.variant()))
    throw RunError(field.key + " must be true or false");
  target = value.number() != 0;
}

void assign(const Field& field, const Value& value, std::string& target) {
  const auto* text = std::get_if<std::string>(&value.variant());
  if (!text) throw RunError(field.key + " must be text");
  if (!field.choices.empty() && std::ranges::count(field.choices, *text) == 0) {
    throw RunError(field.key + " must be " + field.choices[0] + " or " + field.choices[1]);
  }
  target = *text;
}

void assign(const Field& field, const Value& value, std::vector<std::int64_t>& target) {
  const auto* items = std::get_if<Value::List>(&value.variant());
  if (!items || items->size() > 32)
    throw RunError(field.key + " must be a list of at most 32 numbers");
  target.clear();
  for (const Value& item : *items) assign(field, item, target.emplace_back());
}

// The known key that shares the most pairs of neighbouring letters with `key`.
std::string suggestion(const std::string& key) {
  std::string best;
  double best_share = 0.4;
  for (const Field& field : fields()) {
    double shared = 0;
    for (std::size_t i = 0; i + 1 < key.size(); ++i)
      shared += field.key.find(key.substr(i, 2)) != std::string::npos;
    if (const double share = 2 * shared / static_cast<double>(key.size() + field.key.size());
        share > best_share) {
      best = field.key;
      best_share = share;
    }
  }
  return best.empty() ? "" : "; did you mean " + best + "?";
}

}  // namespace

const std::vector<Field>& fields() {
  using S = Settings;
  static const std::vector<Field> kFields = {
      {"algo", &S::algo, 0, 0, {"ppo", "reinforce"}},
      {"recipe", &S::recipe, 0, 0, {"tuned", "classic"}},
      {"seed", &S::seed, 0, kHuge},
      {"steps", &S::steps, 1, kHuge},
      {"stop_at_threshold", &S::stop_at_threshold},
      {"num_envs", &S::num_envs, 1, 1 << 24},
      {"first_ready", &S::first_ready},
      {"rollout_steps", &S::rollout_steps, 1, 1 << 30},
      {"minibatch_size", &S::minibatch_size, 1, kHuge},
      {"epochs", &S::epochs, 1, kHuge},
      {"gamma", &S::gamma, 0, 1},
      {"gae_lambda", &S::gae_lambda, 0, 1},
      {"clip_range", &S::clip_range, kTiny, kHuge},
      {"anneal_clip_range", &S::anneal_clip_range},
      {"value_coef", &S::value_coef, 0, kHuge},
      {"entropy_coef", &S::entropy_coef, 0, kHuge},
      {"learning_rate", &S::learning_rate, kTiny, kHuge},
      {"anneal_learning_rate", &S::anneal_learning_rate},
      {"adam_epsilon", &S::adam_epsilon, kTiny, kHuge},
      {"max_grad_norm", &S::max_grad_norm, 0, kHuge},
      {"normalize_observations", &S::normalize_observations},
      {"normalize_rewards", &S::normalize_rewards},
      {"clip_rewards", &S::clip_rewards},
      {"hidden", &S::hidden, 1, 16384},
      {"activation", &S::activation, 0, 0, {"tanh", "relu"}},
      {"dropout", &S::dropout, 0, std::nextafter(1.0, 0.0)},
      {"init", &S::init, 0, 0, {"orthogonal", "uniform"}},
      {"log_std", &S::log_std, -kHuge, kHuge},
      {"device", &S::device},
      {"threads", &S::threads, 0, 1024},
      {"checkpoint_seconds", &S::checkpoint_seconds, kTiny, kHuge},
      {"eval_episodes", &S::eval_episodes, 0, kHuge},
      {"eval_deterministic", &S::eval_deterministic},
  };
  return kFields;
}

void Settings::apply(const Value::Map& chosen) {
  for (const auto& entry : chosen) {
    std::string key = entry.first.text().substr(0, 80);
    std::ranges::replace(key, '-', '_');  // Flags have dashes, and people copy them into files.
    std::ranges::replace_if(
        key, [](char c) { return c < ' '; }, '?');
    const auto field = std::ranges::find(fields(), key, &Field::key);
    if (field == fields().end()) throw RunError("unknown key '" + key + "'" + suggestion(key));
    std::visit([&](auto member) { assign(*field, entry.second, this->*member); }, field->member);
  }
}

Value::Map Settings::to_map() const {
  Value::Map map;
  for (const Field& field : fields()) {
    std::visit(
        [&]<class T>(T Settings::*member) {
          if constexpr (std::is_same_v<T, std::vector<std::int64_t>>) {
            map.emplace_back(field.key,
                             Value::List((this->*member).begin(), (this->*member).end()));
          } else {
            map.emplace_back(field.key, this->*member);
          }
        },
        field.member);
  }
  return map;
}

Settings resolve(std::vector<std::string> labels, const Value::Map& chosen) {
  Settings basis, settings;
  basis.apply(chosen);
  labels.emplace_back("any");
  if (basis.recipe == "classic") {
    if (basis.algo != "reinforce")
      throw RunError("the classic recipe is REINFORCE's; add --algo reinforce");
    labels = {"classic"};
  }
  const Value presets = parse_toml(kPresets);
  for (const Value& preset : presets.find(basis.algo)->list()) {
    bool matches = false;
    for (const Value& pattern : preset.find("match")->list()) {
      for (const std::string& label : labels)
        matches |= fnmatch(pattern.text().c_str(), label.c_str(), 0) == 0;
    }
    Value::Map entries = preset.map();
    std::erase_if(entries, [](const auto& entry) { return entry.first == "match"; });
    if (matches) settings.apply(entries);
  }
  settings.apply(chosen);
  return settings;
}

}  // namespace agent
