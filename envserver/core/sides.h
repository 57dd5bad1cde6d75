// The side messages of a lock step's reply: the twin of envserver/wire/sides.py.
#pragma once

#include <string>

#include "binding.h"

namespace envserver::core {

class SidesCodec {
 public:
  static constexpr std::size_t kArguments = 1;  // What unpacks any other bytes than `pack` makes.

  explicit SidesCodec(const Items& given) : unpack_in_python_(Object::borrow(given[0])) {}

  Object pack(PyObject* sides) {
    packed_.clear();
    for (PyObject* each : Items(sides)) {
      const std::string_view side = to_bytes(each);
      packed_ += kTag;
      std::size_t size = side.size();
      for (; size >= kMore; size >>= 7) packed_ += static_cast<char>(size | kMore);
      packed_ += static_cast<char>(size);
      packed_ += side;
    }
    return bytes(packed_);
  }

  Object unpack(PyObject* data) {
    Object sides(PyList_New(0));
    for (std::string_view rest = to_bytes(data); !rest.empty();) {
      const auto side = take_side(rest);
      if (!side) return Object(PyObject_CallOneArg(unpack_in_python_, data));
      if (PyList_Append(sides, bytes(*side)) < 0) throw PythonError();
    }
    return Object(PyList_AsTuple(sides));
  }

 private:
  // Each side is this tag, its size in groups of seven bits from the lowest, and its bytes.
  static constexpr char kTag = 6 << 3 | 2;
  static constexpr std::size_t kMore = 0x80, kMostSizeBytes = 4;

  static std::optional<std::string_view> take_side(std::string_view& rest) {
    if (rest.front() != kTag) return {};
    std::size_t size = 0;
    for (std::size_t at = 1; at < rest.size() && at <= kMostSizeBytes; ++at) {
      const auto group = static_cast<std::uint8_t>(rest[at]);
      size |= (group & ~kMore) << 7 * (at - 1);
      if (group & kMore) continue;
      const std::string_view side = rest.substr(at + 1, size);
      if (side.size() < size) break;
      rest.remove_prefix(at + 1 + size);
      return side;
    }
    return {};
  }

  Object unpack_in_python_;
  std::string packed_;  // Kept for its memory.
};

}  // namespace envserver::core
