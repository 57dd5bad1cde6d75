// The compiled twin of `Journal.appender` in envserver/link/journal.py.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "binding.h"

namespace envserver::core {

class Appender {
 public:
  static constexpr std::size_t kArguments = 4;  // memory, the word for its end, its offset, parts

  explicit Appender(const Items& given)
      : memory_(given[0]), word_(given[1]), offset_(to_size(given[2])) {
    require(word_.size() >= sizeof(std::uint64_t), "a word");
    for (PyObject* part : Items(given[3])) size_ += parts_.emplace_back(part, PyBUF_SIMPLE).size();
  }

  Object append() {
    auto* word = reinterpret_cast<std::uint64_t*>(word_.data());
    std::size_t end = __atomic_load_n(word, __ATOMIC_RELAXED) - offset_;
    if (end > memory_.size() || size_ > memory_.size() - end)
      throw std::length_error("the journal has no room");
    for (const Bytes& part : parts_) {
      std::memcpy(memory_.data() + end, part.data(), part.size());
      end += part.size();
    }
    __atomic_store_n(word, offset_ + end, __ATOMIC_RELEASE);
    return Object(PyLong_FromSize_t(end));
  }

 private:
  Bytes memory_, word_;
  std::size_t offset_, size_ = 0;
  std::vector<Bytes> parts_;
};

}  // namespace envserver::core
