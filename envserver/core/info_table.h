// Numeric infos into and out of side messages that hold nothing but a table of one form. Such a
// message is always the same prefix, and then the data. See envserver/wire/encoding/info_table.py.
#pragma once

#include <string>

#include "slot.h"

namespace envserver::core {

class TableCodec {
 public:
  static constexpr std::size_t kArguments = 4;  // keys, types, the prefix, the number of rows

  explicit TableCodec(const Items& given) : prefix_(to_bytes(given[2])), rows_(to_size(given[3])) {
    const Items keys(given[0]), types(given[1]);
    require(keys.size() == types.size(), "a type for each key");
    for (std::size_t i = 0; i < keys.size(); ++i) {
      columns_.push_back(describe(keys[i], types[i], width_));
      width_ += columns_.back().size;
    }
  }

  // The side message for the infos of these transitions, or None for another form.
  Object pack(PyObject* given) {
    const Items transitions(given);
    if (transitions.size() != rows_) return none();
    Object packed(PyBytes_FromStringAndSize(nullptr, Py_ssize_t(prefix_.size() + rows_ * width_)));
    char* row = std::copy(prefix_.begin(), prefix_.end(), PyBytes_AS_STRING(+packed));
    for (PyObject* transition : transitions) {
      if (!is_transition(transition) || !pack_row(Items(transition)[4], row)) return none();
      row += width_;
    }
    return packed;
  }

  // A single environment's info, or None for another form.
  Object only_info(PyObject* given) {
    const std::string_view side = to_bytes(given);
    if (side.size() != prefix_.size() + width_ || side.substr(0, prefix_.size()) != prefix_)
      return none();
    Object info(PyDict_New());
    for (const Column& column : columns_)
      set_item(info, column.key, read(column, &side[prefix_.size() + column.offset]));
    return info;
  }

 private:
  struct Column {
    Object key, type, dtype;
    std::size_t offset, size;
  };

  static PyArray_Descr* descr(const Column& column) {
    return reinterpret_cast<PyArray_Descr*>(+column.dtype);
  }
  static bool is(const Column& column, PyTypeObject& type) {
    return column.type == reinterpret_cast<PyObject*>(&type);
  }

  static Column describe(PyObject* key, PyObject* type, std::size_t offset) {
    require(PyUnicode_CheckExact(key) && PyType_Check(type), "a string and a type");
    PyArray_Descr* dtype = nullptr;
    if (!PyArray_DescrConverter(type, &dtype)) throw PythonError();
    Object owned(reinterpret_cast<PyObject*>(dtype));
    const std::size_t size = PyDataType_ELSIZE(dtype);
    require(PyDataType_ISNUMBER(dtype) && size <= 8, "a type of number");
    return {Object::borrow(key), Object::borrow(type), owned, offset, size};
  }

  static Object read(const Column& column, const char* from) {
    if (is(column, PyFloat_Type)) return Object(PyFloat_FromDouble(load<double>(from)));
    if (is(column, PyLong_Type)) return Object(PyLong_FromLongLong(load<std::int64_t>(from)));
    if (is(column, PyBool_Type)) return boolean(*from != 0);
    std::uint64_t aligned = 0;
    std::memcpy(&aligned, from, column.size);
    return Object(PyArray_Scalar(&aligned, descr(column), nullptr));
  }

  static bool write(const Column& column, PyObject* value, char* into) {
    if (!is(column, *Py_TYPE(value))) return false;
    if (PyFloat_CheckExact(value)) return store(into, PyFloat_AS_DOUBLE(value));
    if (PyLong_CheckExact(value)) return store_int(into, value);
    if (PyBool_Check(value)) return store(into, value == Py_True);
    return std::memcpy(into, scalar_data(value), column.size), true;
  }

  bool pack_row(PyObject* info, char* row) const {
    if (!PyDict_CheckExact(info) ||
        static_cast<std::size_t>(PyDict_GET_SIZE(info)) != columns_.size())
      return false;
    Py_ssize_t position = 0;
    PyObject *key = nullptr, *value = nullptr;
    for (const Column& column : columns_) {
      PyDict_Next(info, &position, &key, &value);
      const bool same = key == column.key ||
                        (PyUnicode_CheckExact(key) && PyUnicode_Compare(key, column.key) == 0);
      if (!same || !write(column, value, row + column.offset)) return false;
    }
    return true;
  }

  std::string prefix_;
  std::size_t rows_, width_ = 0;
  std::vector<Column> columns_;
};

}  // namespace envserver::core
