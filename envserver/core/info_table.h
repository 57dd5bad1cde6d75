// Numeric infos into and out of a side message's table: the twin of `TableCodec` in
// envserver/wire/encoding/info_table.py. Python makes one for each form of table that it has met.
#pragma once

#include <string>

#include "slot.h"

namespace envserver::core {

class TableCodec {
 public:
  static constexpr std::size_t kArguments = 4;  // keys, types, and each side's prefix and rows

  explicit TableCodec(const Items& given) {
    const Items keys(given[0]), types(given[1]), prefixes(given[2]), counts(given[3]);
    require(keys.size() == types.size() && prefixes.size() == counts.size() && counts.size() > 0,
            "a type for each key, and a count for each prefix");
    for (std::size_t i = 0; i < keys.size(); ++i) {
      columns_.push_back(describe(keys[i], types[i], width_));
      width_ += columns_.back().size;
    }
    for (std::size_t i = 0; i < counts.size(); ++i) {
      sides_.push_back({std::string(to_bytes(prefixes[i])), to_size(counts[i])});
      total_ += static_cast<npy_intp>(sides_.back().rows);
    }
  }

  Object pack(PyObject* given) {
    const Items transitions(given);
    const Side& side = sides_[0];
    if (transitions.size() != side.rows) return none();
    Object packed(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size_of(side))));
    char* row = std::copy(side.prefix.begin(), side.prefix.end(), PyBytes_AS_STRING(+packed));
    for (PyObject* transition : transitions) {
      if (!is_transition(transition) || !pack_row(Items(transition)[4], row)) return none();
      row += width_;
    }
    return packed;
  }

  Object only_info(PyObject* given) {
    const Items sides(given);
    if (total_ != 1 || !match(sides)) return none();
    Object info(PyDict_New());
    const char* row = to_bytes(sides[0]).data() + sides_[0].prefix.size();
    for (const Column& column : columns_) set(info, column.key, read(column, row + column.offset));
    return info;
  }

 private:
  struct Column {
    Object key, type, dtype;
    std::size_t offset, size;
  };
  struct Side {
    std::string prefix;
    std::size_t rows;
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

  static void set(PyObject* dict, PyObject* key, PyObject* value) {
    if (PyDict_SetItem(dict, key, value) < 0) throw PythonError();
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

  std::size_t size_of(const Side& side) const { return side.prefix.size() + side.rows * width_; }

  bool match(const Items& given) const {
    return std::equal(given.begin(), given.end(), sides_.begin(), sides_.end(),
                      [&](PyObject* packed, const Side& side) {
                        const std::string_view text = to_bytes(packed);
                        return text.size() == size_of(side) &&
                               text.substr(0, side.prefix.size()) == side.prefix;
                      });
  }

  std::vector<Column> columns_;
  std::vector<Side> sides_;
  std::size_t width_ = 0;
  npy_intp total_ = 0;
};

}  // namespace envserver::core
