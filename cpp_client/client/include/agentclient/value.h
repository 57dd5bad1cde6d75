// Plain data from or for an environment: an info, an option, a column of observations or actions.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "agentclient/array.h"

namespace agentclient {

// Python's tuples, sets and the like arrive as a List, NumPy's scalars as an Array with no axes,
// bytes as a string, and an enum as its value. What C++ has no form for arrives as null.
class Value {
 public:
  using List = std::vector<Value>;
  using Map = std::vector<std::pair<Value, Value>>;  // In order.
  using Variant =
      std::variant<std::monostate, bool, std::int64_t, double, std::string, Array, List, Map>;

  Value() = default;
  Value(bool value) : data_(value) {}
  template <std::integral T>
  Value(T value) : data_(static_cast<std::int64_t>(value)) {}
  Value(double value) : data_(value) {}
  Value(const char* value) : data_(std::string(value)) {}
  Value(std::string value) : data_(std::move(value)) {}
  Value(Array value) : data_(std::move(value)) {}
  Value(List value) : data_(std::move(value)) {}
  Value(Map value) : data_(std::move(value)) {}

  const Variant& variant() const { return data_; }
  bool is_null() const { return std::holds_alternative<std::monostate>(data_); }

  // Each throws std::invalid_argument if the value is of another kind.
  double number() const;  // Of a bool, an integer, a double or an Array of one element.
  const std::string& text() const;
  const Array& array() const;
  const List& list() const;
  const Map& map() const;

  // A Map's value for `key`. Null if there is none, or if this is no Map.
  const Value* find(const Value& key) const;

  bool operator==(const Value& other) const;

 private:
  Variant data_;
};

}  // namespace agentclient
