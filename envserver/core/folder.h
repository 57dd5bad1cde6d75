// The compiled twin of `_fold` in envserver/recordings/digests.py.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "binding.h"

namespace envserver::core {

class Folder {
 public:
  static constexpr std::size_t kArguments = 1;  // The words in a row.

  explicit Folder(const Items& given) : width_(to_size(given[0])) {
    require(width_ > 0, "a width");
  }

  Object fold(PyObject* given) {
    const Bytes data(given, PyBUF_SIMPLE);
    const std::size_t width = width_, row = 8 * width, rest = data.size() % row;
    std::vector<std::uint64_t> folded(2 * width_);
    const char* next = data.data();
    for (const char* end = next + data.size() - rest; next != end; next += row) {
#pragma omp simd
      for (std::size_t at = 0; at < width; ++at) {
        std::uint64_t word = 0;
        std::memcpy(&word, next + 8 * at, 8);
        folded[at] += word;
      }
    }
    std::memcpy(&folded[width_], next, rest);
    return bytes({reinterpret_cast<const char*>(folded.data()), row + rest});
  }

 private:
  const std::size_t width_;
};

}  // namespace envserver::core
