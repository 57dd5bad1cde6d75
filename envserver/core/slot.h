// One array of a frame, and the copying of values into and out of its rows.
#pragma once

#include <cstring>

#include "contiguous.h"
#include "large_blocks.h"
#include "uncached_copy.h"

namespace envserver::core {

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
  Object rows() const { return owner_; }
  char* row(std::size_t index) const { return data_ + index * row_size_; }
  bool holds_scalars() const { return PyArray_NDIM(rows_) == 1; }
  bool holds_scalars_of(int type) const { return holds_scalars() && PyArray_TYPE(rows_) == type; }

  // An array of a row's dtype and shape.
  bool put_array(std::size_t index, PyObject* value) const {
    if (!fits(value, 0)) return false;
    const Object dense = contiguous(value);
    copy_uncached(row(index), PyArray_BYTES(as_array(dense)), row_size_);
    return true;
  }

  // A NumPy scalar of the slot's own dtype.
  bool put_scalar(std::size_t index, PyObject* value) const {
    if (!holds_scalars() || Py_TYPE(value) != PyArray_DESCR(rows_)->typeobj || row_size_ > 8)
      return false;
    std::memcpy(row(index), scalar_data(value), row_size_);
    return true;
  }

  // Every row, from `first` on in an array of `total` such rows.
  bool put_rows(PyObject* batch, std::size_t first, std::size_t total) const {
    if (!fits(batch, 1) || static_cast<std::size_t>(PyArray_DIM(as_array(batch), 0)) != total ||
        first + count_ > total)
      return false;
    const Object dense = contiguous(batch);
    copy_uncached(data_, PyArray_BYTES(as_array(dense)) + first * row_size_, count_ * row_size_);
    return true;
  }

  Object copy() const { return copy_from(0, count_ * row_size_); }

  // Only these two cast. They are for a native vector's rewards, which travel as float64.
  bool put_cast(PyObject* batch) const {
    if (!PyArray_CheckExact(batch)) return false;
    return put_rows(cast(as_array(batch), reinterpret_cast<PyObject*>(PyArray_DESCR(rows_))), 0,
                    count_);
  }
  Object copy_as(PyObject* dtype) const {
    require(PyArray_DescrCheck(dtype), "a dtype");
    return cast(rows_, dtype);
  }

  Object copy_first_row() const {
    if (holds_scalars()) return Object(PyArray_Scalar(data_, PyArray_DESCR(rows_), nullptr));
    return copy_from(1, row_size_);
  }

 private:
  static Object cast(PyArrayObject* array, PyObject* dtype) {
    return Object(PyArray_CastToType(array, reinterpret_cast<PyArray_Descr*>(Py_NewRef(dtype)), 0));
  }

  // Whether `value` is an array of our dtype, with a row's shape after its `leading` axes.
  bool fits(PyObject* value, int leading) const {
    if (!PyArray_CheckExact(value)) return false;
    PyArrayObject* array = as_array(value);
    const int axes = PyArray_NDIM(rows_) - 1;
    const npy_intp* shape = PyArray_DIMS(rows_) + 1;
    return PyArray_TYPE(array) == PyArray_TYPE(rows_) && PyArray_ISNOTSWAPPED(array) &&
           PyArray_NDIM(array) == axes + leading &&
           std::equal(shape, shape + axes, PyArray_DIMS(array) + leading);
  }

  Object copy_from(int axis, std::size_t size) const {
    if (size >= LargeBlocks::kLeastBytes) return copy_large(axis, size);
    Object made = allocate(axis);
    std::memcpy(PyArray_DATA(as_array(made)), data_, size);
    return made;
  }

  Object allocate(int axis) const {
    return Object(PyArray_SimpleNew(PyArray_NDIM(rows_) - axis, PyArray_DIMS(rows_) + axis,
                                    PyArray_TYPE(rows_)));
  }

  Object copy_large(int axis, std::size_t size) const {
    if (!large_blocks_) large_blocks_ = LargeBlocks::make_handler();
    struct Borrowed {
      Object usual_handler;
      ~Borrowed() { Py_XDECREF(PyDataMem_SetHandler(usual_handler)); }
    } const borrowed{Object(PyDataMem_SetHandler(large_blocks_))};
    Object made = allocate(axis);
    copy_uncached(PyArray_BYTES(as_array(made)), data_, size);
    return made;
  }

  Object owner_;
  PyArrayObject* rows_;
  char* data_;
  std::size_t count_, row_size_;
  mutable Object large_blocks_;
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
