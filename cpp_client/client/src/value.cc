#include "agentclient/value.h"

#include <stdexcept>

namespace agentclient {
namespace {

template <class T>
const T& held(const Value::Variant& data, const char* kind) {
  if (const T* found = std::get_if<T>(&data)) return *found;
  throw std::invalid_argument(std::string("a value is not ") + kind);
}

}  // namespace

double Value::number() const {
  if (const auto* flag = std::get_if<bool>(&data_)) return *flag;
  if (const auto* whole = std::get_if<std::int64_t>(&data_)) return static_cast<double>(*whole);
  if (const auto* one = std::get_if<Array>(&data_); one && one->size() == 1) return one->at(0);
  return held<double>(data_, "a number");
}

const std::string& Value::text() const { return held<std::string>(data_, "text"); }
const Array& Value::array() const { return held<Array>(data_, "an array"); }
const Value::List& Value::list() const { return held<List>(data_, "a list"); }
const Value::Map& Value::map() const { return held<Map>(data_, "a map"); }

const Value* Value::find(const Value& key) const {
  if (const auto* entries = std::get_if<Map>(&data_)) {
    for (const auto& [name, value] : *entries) {
      if (name == key) return &value;
    }
  }
  return nullptr;
}

bool Value::operator==(const Value& other) const { return data_ == other.data_; }

}  // namespace agentclient
