// One leaf's usual actions into and out of their rows. agentclient/stepping/orders.py writes any
// others, and envserver/worker/frames/batched.py reads them.
#pragma once

#include "rows.h"

namespace envserver::core {

class ActionRows {
 public:
  static constexpr std::size_t kArguments = 2;  // The slot's rows and its tags.

  explicit ActionRows(const Items& given) : slot_(given[0]), tags_(given[1]) {
    require(tags_.size() == slot_.count(), "a tag for each row");
  }

  // An array of the slot's dtype. A slot of int64 also takes int32, and a list of Python's ints.
  Object put(PyObject* rows, PyObject* actions) {
    const bool is_list = PyList_CheckExact(actions), takes_ints = slot_.holds_scalars_of(NPY_INT64);
    PyArrayObject* array = as_array(actions);
    const bool fits = is_list ? takes_ints : slot_.has_rows_like(actions);
    if (!fits || PySequence_Length(actions) != PySequence_Length(rows)) return boolean(false);
    return boolean(for_each_row(rows, slot_.count(), [&](std::size_t at, std::size_t row) {
      char *into = slot_.row(row), &tag = tags_.data()[row];
      if (is_list) {
        PyObject* action = Items(actions)[at];
        return tag = kInt, PyLong_CheckExact(action) && store_int(into, action);
      }
      const auto* from = static_cast<const char*>(PyArray_GETPTR1(array, at));
      if (PyArray_TYPE(array) == slot_.type())
        return tag = kOwn, std::memcpy(into, from, slot_.row_size()), true;
      return tag = kInt32, takes_ints && PyArray_TYPE(array) == NPY_INT32 &&
                               store<std::int64_t>(into, load<std::int32_t>(from));
    }));
  }

  // A list with a copy of each row's action, or None if they were given in another type.
  Object get(PyObject* rows) {
    Object actions(PyList_New(PySequence_Length(rows)));
    const bool fits = for_each_row(rows, slot_.count(), [&](std::size_t at, std::size_t row) {
      const char tag = tags_.data()[row];
      Object action;
      if (tag == kOwn) {
        action = slot_.copy_row(row);
      } else if (tag == kInt && slot_.holds_scalars_of(NPY_INT64)) {
        action = Object(PyLong_FromLongLong(load<std::int64_t>(slot_.row(row))));
      }
      return (Items(actions).begin()[at] = action.release()) != nullptr;
    });
    return fits ? actions : none();
  }

 private:
  Slot slot_;
  Bytes tags_;
};

}  // namespace envserver::core
