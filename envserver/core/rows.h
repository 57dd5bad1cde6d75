// What the core's readers and writers of a vector's frames share: rows, and the leaves of a value.
#pragma once

#include "slot.h"

namespace envserver::core {

// Calls `use(position, row)` for each of a range or a list of rows, while it returns true.
template <class Use>
bool for_each_row(PyObject* rows, std::size_t count, Use use) {
  const Py_ssize_t length = PySequence_Length(rows);
  if (length < 0) throw PythonError();
  const bool is_range = PyRange_Check(rows);  // None of ours has gaps.
  for (std::size_t at = 0, row = 0; at < std::size_t(length); ++at) {
    row = is_range && at ? row + 1 : to_size(Object(PySequence_GetItem(rows, Py_ssize_t(at))));
    require(row < count, "rows of the frame");
    if (!use(at, row)) return false;
  }
  return true;
}

// Null unless dicts and tuples, and no subclasses of them, lead there.
inline PyObject* pick(PyObject* value, PyObject* path) {
  for (PyObject* key : Items(path)) {
    if (PyDict_CheckExact(value) && PyUnicode_CheckExact(key)) {
      value = PyDict_GetItem(value, key);
    } else if (PyTuple_CheckExact(value) && PyLong_CheckExact(key)) {
      const Py_ssize_t index = PyLong_AsSsize_t(key);
      PyErr_Clear();
      value = index >= 0 && index < PyTuple_GET_SIZE(value) ? Items(value)[index] : nullptr;
    } else {
      value = nullptr;
    }
    if (!value) break;
  }
  return value;
}

}  // namespace envserver::core
