// An array's numbers in the order in which a frame holds them.
#pragma once

#include "binding.h"

namespace envserver::core {

inline PyArrayObject* as_array(PyObject* object) {
  return reinterpret_cast<PyArrayObject*>(object);
}

inline constexpr npy_intp kMostInterleaved = 8;

// From Fortran order into C order. Knowing the number of columns lets the compiler vectorise it.
template <class T, npy_intp kColumns = kMostInterleaved>
Object interleave_columns(PyArrayObject* matrix) {
  if constexpr (kColumns > 2) {
    if (PyArray_DIM(matrix, 1) < kColumns) return interleave_columns<T, kColumns - 1>(matrix);
  }
  Object made(PyArray_NewLikeArray(matrix, NPY_CORDER, nullptr, 0));
  const npy_intp rows = PyArray_DIM(matrix, 0);
  const auto* from = static_cast<const T*>(PyArray_DATA(matrix));
  auto* into = static_cast<T*>(PyArray_DATA(as_array(made)));
#pragma omp simd
  for (npy_intp row = 0; row < rows; ++row) {
#pragma GCC unroll 8
    for (npy_intp column = 0; column < kColumns; ++column)
      into[row * kColumns + column] = from[column * rows + row];
  }
  return made;
}

// The array itself, if it is in C order, and otherwise a copy.
//
// A native vector often keeps an array for each variable, and returns their transpose. NumPy would
// copy that one short row at a time, which takes several times as long.
inline Object contiguous(PyObject* given) {
  PyArrayObject* array = as_array(given);
  if (PyArray_IS_C_CONTIGUOUS(array)) return Object::borrow(given);
  // With fewer than two columns, an array in Fortran order is in C order too.
  if (PyArray_ISFARRAY_RO(array) && PyArray_NDIM(array) == 2 &&
      PyArray_DIM(array, 1) <= kMostInterleaved) {
    if (PyArray_TYPE(array) == NPY_FLOAT) return interleave_columns<float>(array);
    if (PyArray_TYPE(array) == NPY_DOUBLE) return interleave_columns<double>(array);
  }
  return Object(PyArray_NewCopy(array, NPY_CORDER));
}

}  // namespace envserver::core
