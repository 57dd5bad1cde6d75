// A vector's usual results out of their rows. agentclient/stepping/results.py reads any others.
#pragma once

#include "info_batcher.h"
#include "rows.h"

namespace envserver::core {

class ResultReader {
 public:
  static constexpr std::size_t kArguments = 2;  // The result frame's arrays, and InfoBatcher's one.

  explicit ResultReader(const Items& given) : slots_(to_slots(given[0])), infos_(given[1]) {
    for (const Slot& slot : slots_) count_ = std::min(count_, slot.count());
  }

  // A copy of each array's rows, and then the batched infos. None if it declines.
  Object read(PyObject* given) {
    const Items arrived(given);
    rows_.clear();
    for (PyObject* arrival : arrived) {
      require(Items(arrival).size() == 3, "arrivals");
      for_each_row(Items(arrival)[1], count_,
                   [&](std::size_t, std::size_t row) { return rows_.push_back(row), true; });
    }
    Object infos = infos_.batch(arrived);
    if (infos == Py_None) return infos;
    Object results(PyTuple_New(static_cast<Py_ssize_t>(slots_.size() + 1)));
    PyObject** next = Items(results).begin();
    for (const Slot& slot : slots_) *next++ = slot.copy_rows(rows_).release();
    *next = infos.release();
    return results;
  }

 private:
  std::vector<Slot> slots_;
  InfoBatcher infos_;
  std::size_t count_ = SIZE_MAX;
  std::vector<std::size_t> rows_;
};

}  // namespace envserver::core
