// An array's numbers in the order in which a frame holds them.
#pragma once

#include <cstring>

#include "binding.h"

namespace envserver::core {

inline PyArrayObject* as_array(PyObject* object) {
  return reinterpret_cast<PyArrayObject*>(object);
}

template <std::size_t kItemBytes>
Object copy_by_columns(PyArrayObject* matrix) {
  Object made(PyArray_NewLikeArray(matrix, NPY_CORDER, nullptr, 0));
  const npy_intp rows = PyArray_DIM(matrix, 0), columns = PyArray_DIM(matrix, 1);
  const npy_intp from_stride = PyArray_STRIDE(matrix, 0), into_stride = columns * kItemBytes;
  for (npy_intp column = 0; column < columns; ++column) {
    const char* from = PyArray_BYTES(matrix) + column * PyArray_STRIDE(matrix, 1);
    char* into = PyArray_BYTES(as_array(made)) + column * kItemBytes;
#pragma GCC unroll 4
    for (npy_intp row = 0; row < rows; ++row)
      std::memcpy(into + row * into_stride, from + row * from_stride, kItemBytes);
  }
  return made;
}

// The array itself, if it is in C order, and otherwise a copy.
//
// A native vector often keeps an array for each variable, and returns their transpose. NumPy would
// copy that one short row at a time, which takes three times as long as going column by column.
inline Object contiguous(PyObject* given) {
  constexpr npy_intp kMostColumns = 8, kMostBytes = 256 << 10;  // Each column passes over it all.
  PyArrayObject* array = as_array(given);
  if (PyArray_IS_C_CONTIGUOUS(array)) return Object::borrow(given);
  if (PyArray_NDIM(array) == 2 && PyArray_DIM(array, 1) <= kMostColumns &&
      PyArray_NBYTES(array) <= kMostBytes) {
    if (PyArray_ITEMSIZE(array) == 4) return copy_by_columns<4>(array);
    if (PyArray_ITEMSIZE(array) == 8) return copy_by_columns<8>(array);
  }
  return Object(PyArray_NewCopy(array, NPY_CORDER));
}

}  // namespace envserver::core
