// Reads the few kinds of packed value that numeric infos are made of. See envserver/wire/encoding/values.py.
#pragma once

#include <cstdint>
#include <string_view>

namespace envserver::core {

// Thrown at anything else, and at anything malformed. Python then reads the message, or says why
// not.
struct Declined {};

inline void decline_unless(bool condition) {
  if (!condition) throw Declined();
}

class Packed {
 public:
  explicit Packed(std::string_view data) : rest_(data) {}

  bool empty() const { return rest_.empty(); }
  std::uint8_t peek() const { return decline_unless(!empty()), rest_[0]; }

  // Whether these very bytes come next. If so, they are passed.
  bool skip(std::string_view expected) {
    return rest_.substr(0, expected.size()) == expected && (take(expected.size()), true);
  }

  std::size_t map() { return peek() >> 4 == 0x8 ? byte() & 0xF : sized(0xDE, 2, 2); }
  std::size_t list() { return peek() >> 4 == 0x9 ? byte() & 0xF : sized(0xDC, 2, 2); }
  std::string_view text() { return take(peek() >> 5 == 0x5 ? byte() & 0x1F : sized(0xD9, 1, 3)); }
  std::string_view bytes() { return take(sized(0xC4, 1, 3)); }

  std::uint64_t big_endian(std::size_t size) {
    std::uint64_t value = 0;
    for (const std::uint8_t each : take(size)) value = value << 8 | each;
    return value;
  }

  std::int64_t integer() {
    const std::uint8_t first = peek();
    if (first < 0x80 || first >= 0xE0) return static_cast<std::int8_t>(byte());
    if (first < 0xD0) {
      const std::uint64_t value = sized(0xCC, 1, 4);
      return decline_unless(value <= INT64_MAX), static_cast<std::int64_t>(value);
    }
    const std::uint64_t value = sized(0xD0, 1, 4);
    const int unused = 64 - (8 << (first - 0xD0));
    return static_cast<std::int64_t>(value << unused) >> unused;
  }

 private:
  std::uint8_t byte() { return take(1)[0]; }

  std::string_view take(std::size_t size) {
    decline_unless(size <= rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    return rest_.remove_prefix(size), taken;
  }

  // A number after one of `count` first bytes, each of which doubles its size.
  std::uint64_t sized(std::uint8_t first, std::size_t smallest, int count) {
    const int step = byte() - first;
    decline_unless(step >= 0 && step < count);
    return big_endian(smallest << step);
  }

  std::string_view rest_;
};

}  // namespace envserver::core
