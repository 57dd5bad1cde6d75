// One array of a frame, and the copying of values into and out of its rows.
#pragma once

#include <cstring>

#include "binding.h"

namespace envserver::core {

// The tags of docs/protocol.md: a slot's own NumPy type, Python's three, and NumPy's int32.
enum Tag : char { kOwn = 0, kBool = 1, kInt = 2, kFloat = 3, kInt32 = 7 };

inline PyArrayObject* as_array(PyObject* object) {
  return reinterpret_cast<PyArrayObject*>(object);
}

// Where a NumPy scalar of a fixed size of up to 8 bytes keeps its value.
inline const void* scalar_data(PyObject* scalar) {
  return &reinterpret_cast<PyLongScalarObject*>(scalar)->obval;
}

template <class T>
T load(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
bool store(char* into, T value) {
  std::memcpy(into, &value, sizeof value);
  return true;
}

// A Python int as int64, if it fits.
inline bool store_int(char* into, PyObject* number) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
  return !overflow && store(into, value);
}

class Slot {
 public:
  explicit Slot(PyObject* rows) : owner_(Object::borrow(rows)), rows_(as_array(rows)) {
    require(PyArray_CheckExact(rows) && PyArray_ISCARRAY(rows_) && PyArray_ISNUMBER(rows_) &&
                PyArray_NDIM(rows_) > 0 && PyArray_DIM(rows_, 0) > 0,
            "a contiguous array of numbers, with at least one row");
    data_ = PyArray_BYTES(rows_);
    count_ = PyArray_DIM(rows_, 0);
    row_size_ = PyArray_NBYTES(rows_) / count_;
  }

  std::size_t count() const { return count_; }
  std::size_t row_size() const { return row_size_; }
  int type() const { return PyArray_TYPE(rows_); }
  char* row(std::size_t index) const { return data_ + index * row_size_; }
  bool holds_scalars() const { return PyArray_NDIM(rows_) == 1; }
  bool holds_scalars_of(int kind) const { return holds_scalars() && type() == kind; }

  // An array of a row's dtype and shape.
  bool put_array(std::size_t index, PyObject* value) const {
    if (!has_shape(value, 0) || PyArray_TYPE(as_array(value)) != type()) return false;
    const Object dense(reinterpret_cast<PyObject*>(PyArray_GETCONTIGUOUS(as_array(value))));
    std::memcpy(row(index), PyArray_BYTES(as_array(dense)), row_size_);
    return true;
  }

  // A NumPy scalar of the slot's own dtype.
  bool put_scalar(std::size_t index, PyObject* value) const {
    if (!holds_scalars() || Py_TYPE(value) != PyArray_DESCR(rows_)->typeobj || row_size_ > 8)
      return false;
    std::memcpy(row(index), scalar_data(value), row_size_);
    return true;
  }

  // Whether it is a contiguous array with rows of this shape, in any number and of any dtype.
  bool has_rows_like(PyObject* value) const {
    return has_shape(value, 1) && PyArray_IS_C_CONTIGUOUS(as_array(value));
  }

  Object copy_row(std::size_t index) const {
    if (holds_scalars()) return Object(PyArray_Scalar(row(index), PyArray_DESCR(rows_), nullptr));
    Object made(PyArray_SimpleNew(PyArray_NDIM(rows_) - 1, PyArray_DIMS(rows_) + 1, type()));
    std::memcpy(PyArray_DATA(as_array(made)), row(index), row_size_);
    return made;
  }

  Object copy_rows(const std::vector<std::size_t>& indices) const {
    npy_intp shape[NPY_MAXDIMS];
    std::copy_n(PyArray_DIMS(rows_), PyArray_NDIM(rows_), shape);
    shape[0] = static_cast<npy_intp>(indices.size());
    Object made(PyArray_SimpleNew(PyArray_NDIM(rows_), shape, type()));
    char* into = PyArray_BYTES(as_array(made));
    for (const std::size_t index : indices) into = std::copy_n(row(index), row_size_, into);
    return made;
  }

 private:
  // A row's, after so many axes of its own.
  bool has_shape(PyObject* value, int skipped) const {
    if (!PyArray_CheckExact(value)) return false;
    PyArrayObject* array = as_array(value);
    const int axes = PyArray_NDIM(rows_) - 1;
    const npy_intp* shape = PyArray_DIMS(rows_) + 1;
    return PyArray_ISNOTSWAPPED(array) && PyArray_NDIM(array) == skipped + axes &&
           std::equal(shape, shape + axes, PyArray_DIMS(array) + skipped);
  }

  Object owner_;
  PyArrayObject* rows_;
  char* data_;
  std::size_t count_, row_size_;
};

inline std::vector<Slot> to_slots(PyObject* arrays) {
  const Items items(arrays);
  return {items.begin(), items.end()};
}

// Whether it is the five values of a step.
inline bool is_transition(PyObject* value) {
  return PyTuple_CheckExact(value) && PyTuple_GET_SIZE(value) == 5;
}

}  // namespace envserver::core
