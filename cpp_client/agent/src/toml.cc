#include <toml++/toml.h>

#include <sstream>

#include "agent/settings.h"

namespace agent {
namespace {

Value from_toml(const toml::node& node) {
  if (const auto* table = node.as_table()) {
    Value::Map entries;
    for (const auto& [key, value] : *table)
      entries.emplace_back(std::string(key.str()), from_toml(value));
    return entries;
  }
  if (const auto* array = node.as_array()) {
    Value::List items;
    for (const toml::node& item : *array) items.push_back(from_toml(item));
    return items;
  }
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return whole->get();
  if (const auto* real = node.as_floating_point()) return real->get();
  if (const auto* flag = node.as_boolean()) return flag->get();
  return {};
}

// Passes the TOML form of `value` to `use`.
template <class Use>
void to_toml(const Value& value, Use use);

toml::table table_of(const Value::Map& entries) {
  toml::table table;
  for (const auto& entry : entries)
    to_toml(entry.second, [&](auto node) { table.insert(entry.first.text(), std::move(node)); });
  return table;
}

toml::array array_of(const Value::List& items) {
  toml::array array;
  for (const Value& item : items)
    to_toml(item, [&](auto node) { array.push_back(std::move(node)); });
  return array;
}

template <class Use>
void to_toml(const Value& value, Use use) {
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_same_v<T, Value::Map>) {
          use(table_of(held));
        } else if constexpr (std::is_same_v<T, Value::List>) {
          use(array_of(held));
        } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
          use(held);
        }
      },
      value.variant());
}

}  // namespace

Value::Map parse_toml(const std::string& text) {
  try {
    return from_toml(toml::parse(text)).map();
  } catch (const toml::parse_error& error) {
    throw RunError("not valid TOML in UTF-8: " + std::string(error.description()) + " (line " +
                   std::to_string(error.source().begin.line) + ")");
  }
}

std::string format_toml(const Value::Map& table) {
  std::ostringstream text;
  text << toml::toml_formatter(table_of(table), toml::format_flags::allow_unicode_strings) << '\n';
  return text.str();
}

}  // namespace agent
