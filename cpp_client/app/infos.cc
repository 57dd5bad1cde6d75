#include "infos.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <cmath>

namespace app {
namespace {

// Dots lead into nested infos, unless the key is there as it is.
std::optional<double> find_number(const Value& info, const std::string& key) {
  if (const Value* value = info.find(key)) {
    try {
      if (std::isfinite(value->number())) return value->number();
    } catch (const std::invalid_argument&) {  // It is no number.
    }
    return {};
  }
  const std::size_t dot = key.find('.');
  const Value* outer = dot == std::string::npos ? nullptr : info.find(key.substr(0, dot));
  return outer ? find_number(*outer, key.substr(dot + 1)) : std::nullopt;
}

std::string list_keys(const Value& info) {
  std::vector<std::string> keys;
  const auto* entries = std::get_if<Value::Map>(&info.variant());
  for (const auto& entry : entries ? *entries : Value::Map()) {
    if (const auto* key = std::get_if<std::string>(&entry.first.variant()))
      keys.push_back(fmt::format("{:?}", *key));
  }
  return fmt::format("{}", fmt::join(keys, ", ")).substr(0, 500);
}

}  // namespace

InfoValues InfoReader::read(const Value& info) {
  InfoValues values;
  for (const std::string& key : keys_) {
    if (!values.emplace_back(find_number(info, key)) && warned_.insert(key).second) {
      spdlog::warn(
          "an episode ended without a number for '{}' in its info, whose keys are [{}]. Such "
          "episodes are left out of its mean",
          key, list_keys(info));
    }
  }
  return values;
}

InfoValues info_means(std::size_t keys, std::span<const Episode> episodes) {
  InfoValues means(keys);
  for (std::size_t key = 0; key < keys; ++key) {
    long double sum = 0, count = 0;  // The sum may be too large for a double.
    for (const Episode& episode : episodes) {
      if (const auto value = episode.info[key]) sum += *value, ++count;
    }
    if (count > 0) means[key] = static_cast<double>(sum / count);
  }
  return means;
}

std::string describe_means(const std::vector<std::string>& keys, const InfoValues& means,
                           const char* separator) {
  std::string text;
  for (std::size_t key = 0; key < keys.size(); ++key) {
    const auto mean = means[key];
    text += fmt::format("{}{} {}", separator, keys[key], mean ? fmt::format("{:.4g}", *mean) : "-");
  }
  return text;
}

}  // namespace app
