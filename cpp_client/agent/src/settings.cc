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

// They head columns of CSV files, where nothing may need quotes or look like a formula.
void assign(const Field& field, const Value& value, std::vector<std::string>& target) {
  const auto* items = std::get_if<Value::List>(&value.variant());
  if (!items || items->size() > 32)
    throw RunError(field.key + " must be a list of at most 32 keys");
  target.clear();
  for (const Value& item : *items) {
    std::string key;
    assign(field, item, key);
    const auto is_odd = [](unsigned char c) {
      return c < ' ' || c == 0x7f || c == ',' || c == '"';
    };
    if (key.empty() || key.find_first_of(" =+-@") == 0 || std::ranges::any_of(key, is_odd)) {
      throw RunError(field.key +
                     ": a key cannot be empty, hold a comma, a quote or a control character, or "
                     "start with a space, =, +, - or @");
    }
    parse_toml("# " + key);  // Which refuses what is not UTF-8.
    if (std::ranges::count(target, key) == 0) target.push_back(key);
  }
}

std::string suggestion(const std::string& key) {
  std::vector<std::string> keys;
  for (const Field& field : fields()) keys.push_back(field.key);
  const std::string best = closest(key, keys);
  return best.empty() ? "" : "; did you mean " + best + "?";
}

}  // namespace

// By the pairs of neighbouring letters that they share.
std::string closest(const std::string& word, const std::vector<std::string>& known) {
  std::string best;
  double best_share = 0.4;
  for (const std::string& each : known) {
    double shared = 0;
    for (std::size_t i = 0; i + 1 < word.size(); ++i)
      shared += each.find(word.substr(i, 2)) != std::string::npos;
    if (const double share = 2 * shared / static_cast<double>(word.size() + each.size());
        share > best_share) {
      best = each;
      best_share = share;
    }
  }
  return best;
}

const std::vector<Field>& fields() {
  using S = Settings;
  static const std::vector<Field> kFields = {
      {"algo", &S::algo, "the algorithm", 0, 0, {"ppo", "reinforce"}},
      {"recipe", &S::recipe, "classic is textbook REINFORCE", 0, 0, {"tuned", "classic"}},
      {"seed", &S::seed, "seeds the environments and the learner", 0, kHuge},
      {"steps", &S::steps, "transitions to train for", 1, kHuge},
      {"stop_at_threshold", &S::stop_at_threshold,
       "stop once 100 episodes average the environment's reward threshold"},
      {"num_envs", &S::num_envs, "environments stepped together", 1, 1 << 24},
      {"first_ready", &S::first_ready, "serve whichever environments answer first"},
      {"action_mask", &S::action_mask, "choose only actions that the task's mask allows"},
      {"log_info", &S::log_info, "record this info at each episode's end; may repeat"},
      {"rollout_steps", &S::rollout_steps, "PPO: steps per environment between updates", 1,
       1 << 30},
      {"minibatch_size", &S::minibatch_size, "PPO: transitions per gradient step", 1, kHuge},
      {"epochs", &S::epochs, "PPO: passes over each rollout", 1, kHuge},
      {"gamma", &S::gamma, "the discount", 0, 1},
      {"gae_lambda", &S::gae_lambda, "PPO: λ of the advantage estimate", 0, 1},
      {"clip_range", &S::clip_range, "PPO: how far a probability ratio may leave 1", kTiny, kHuge},
      {"anneal_clip_range", &S::anneal_clip_range, "PPO: shrink the range linearly to 0"},
      {"value_coef", &S::value_coef, "PPO: weight of the squared value error", 0, kHuge},
      {"entropy_coef", &S::entropy_coef, "weight of the entropy bonus", 0, kHuge},
      {"learning_rate", &S::learning_rate, "Adam's step size", kTiny, kHuge},
      {"anneal_learning_rate", &S::anneal_learning_rate, "shrink the rate linearly to 0"},
      {"adam_epsilon", &S::adam_epsilon, "Adam's ε", kTiny, kHuge},
      {"max_grad_norm", &S::max_grad_norm, "clip the gradient to this; 0 for never", 0, kHuge},
      {"normalize_observations", &S::normalize_observations, "scale them by running moments"},
      {"normalize_rewards", &S::normalize_rewards, "PPO: scale them by the returns' spread"},
      {"clip_rewards", &S::clip_rewards, "learn from each reward's sign alone"},
      {"hidden", &S::hidden, "sizes of the hidden layers", 1, 16384},
      {"activation", &S::activation, "the hidden layers' function", 0, 0, {"tanh", "relu"}},
      {"dropout", &S::dropout, "share of the actor's hidden units to drop", 0,
       std::nextafter(1.0, 0.0)},
      {"init", &S::init, "how weights start", 0, 0, {"orthogonal", "uniform"}},
      {"log_std", &S::log_std, "a Gaussian policy's first log standard deviation", -kHuge, kHuge},
      {"device", &S::device, "cpu, cuda, cuda:N, or auto, which gives images a GPU"},
      {"threads", &S::threads, "torch's CPU threads; 0 for torch's choice", 0, 1024},
      {"checkpoint_seconds", &S::checkpoint_seconds, "time between checkpoints", kTiny, kHuge},
      {"eval_every", &S::eval_every,
       "steps between evaluations, which keep the best policy; 0 for none", 0, kHuge},
      {"eval_episodes", &S::eval_episodes, "episodes of each evaluation", 0, kHuge},
      {"eval_deterministic", &S::eval_deterministic, "evaluate the likeliest action"},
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
          if constexpr (std::is_same_v<T, std::vector<std::int64_t>> ||
                        std::is_same_v<T, std::vector<std::string>>) {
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
