// The little that it takes to show a C++ class to Python.
//
// pybind11 would do this too, but its calls cost several times as much as the work that they do.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

namespace envserver::core {

// Thrown while a Python exception is set.
struct PythonError {};

// An owned reference.
class Object {
 public:
  Object() = default;
  explicit Object(PyObject* fresh) : pointer_(fresh) {
    if (!fresh) throw PythonError();
  }
  static Object borrow(PyObject* pointer) { return Object(Py_XNewRef(pointer)); }
  Object(const Object& other) : pointer_(Py_XNewRef(other.pointer_)) {}
  Object(Object&& other) noexcept : pointer_(other.release()) {}
  Object& operator=(Object other) noexcept { return std::swap(pointer_, other.pointer_), *this; }
  ~Object() { Py_XDECREF(pointer_); }

  operator PyObject*() const { return pointer_; }
  PyObject* release() { return std::exchange(pointer_, nullptr); }

 private:
  PyObject* pointer_ = nullptr;
};

inline Object none() { return Object::borrow(Py_None); }
inline Object boolean(bool value) { return Object::borrow(value ? Py_True : Py_False); }
inline Object bytes(std::string_view data) {
  return Object(PyBytes_FromStringAndSize(data.data(), static_cast<Py_ssize_t>(data.size())));
}

inline void require(bool condition, const char* expected) {
  if (condition) return;
  PyErr_Format(PyExc_TypeError, "expected %s", expected);
  throw PythonError();
}

inline std::size_t to_size(PyObject* number) {
  const std::size_t size = PyLong_AsSize_t(number);
  if (size == SIZE_MAX && PyErr_Occurred()) throw PythonError();
  return size;
}

inline double to_double(PyObject* number) {
  const double value = PyFloat_AsDouble(number);
  if (value == -1 && PyErr_Occurred()) throw PythonError();
  return value;
}

inline std::string_view to_bytes(PyObject* data) {
  require(PyBytes_Check(data), "bytes");
  return {PyBytes_AS_STRING(data), static_cast<std::size_t>(PyBytes_GET_SIZE(data))};
}

inline Object attribute(PyObject* object, const char* name) {
  return Object(PyObject_GetAttrString(object, name));
}

inline void set_item(PyObject* dict, PyObject* key, PyObject* value) {
  if (PyDict_SetItem(dict, key, value) < 0) throw PythonError();
}

// The memory of a contiguous buffer.
class Bytes {
 public:
  explicit Bytes(PyObject* owner, int flags = PyBUF_WRITABLE) {
    if (PyObject_GetBuffer(owner, &buffer_, flags) < 0) throw PythonError();
  }
  Bytes(Bytes&& other) noexcept : buffer_(std::exchange(other.buffer_, {})) {}
  ~Bytes() { PyBuffer_Release(&buffer_); }

  char* data() const { return static_cast<char*>(buffer_.buf); }
  std::size_t size() const { return buffer_.len; }

 private:
  Py_buffer buffer_{};
};

// The items of a list or a tuple, borrowed.
class Items {
 public:
  Items() = default;
  explicit Items(PyObject* sequence) {
    require(PyList_Check(sequence) || PyTuple_Check(sequence), "a list or a tuple");
    items_ = PySequence_Fast_ITEMS(sequence);
    size_ = PySequence_Fast_GET_SIZE(sequence);
  }
  std::size_t size() const { return size_; }
  PyObject* operator[](std::size_t index) const { return items_[index]; }
  PyObject** begin() const { return items_; }
  PyObject** end() const { return items_ + size_; }

 private:
  PyObject** items_ = nullptr;
  std::size_t size_ = 0;
};

// Once Python is exiting, it ends any other thread that asks for the GIL, by unwinding its stack.
// The destructors above would then touch Python without it, so such a thread sleeps instead.
inline void retake_gil(PyThreadState* state) {
  struct Parking {
    bool is_unwinding = true;
    ~Parking() {
      while (is_unwinding) pause();
    }
  } parking;
  PyEval_RestoreThread(state);
  parking.is_unwinding = false;
}

template <class Work>
auto without_gil(Work work) {
  PyThreadState* const state = PyEval_SaveThread();
  std::optional<decltype(work())> result;
  std::exception_ptr error;
  try {
    result = work();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  retake_gil(state);
  if (error) std::rethrow_exception(error);
  return *result;
}

template <class Work>
PyObject* translating_errors(Work work) {
  try {
    return work().release();
  } catch (const PythonError&) {
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
  return nullptr;
}

// T's constructor takes Items, and its methods take PyObject* and return an Object.
template <class T>
class Class {
 public:
  template <auto Method>
  static PyMethodDef method(const char* name) {
    const auto function = +[](PyObject* self, PyObject* const* given, Py_ssize_t count) {
      return translating_errors([&] { return call(Method, *instance(self), given, count); });
    };
    return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)),
            METH_FASTCALL, nullptr};
  }

  static void add(PyObject* module, const char* name, std::vector<PyMethodDef> given) {
    static std::vector<PyMethodDef> methods;
    methods = std::move(given);
    methods.push_back({});
    PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                           {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                           {Py_tp_methods, methods.data()},
                           {}};
    PyType_Spec spec{name, sizeof(Holder), 0, Py_TPFLAGS_DEFAULT, slots};
    const Object type(PyType_FromSpec(&spec));
    if (PyModule_AddType(module, reinterpret_cast<PyTypeObject*>(+type)) < 0) throw PythonError();
  }

 private:
  struct Holder {
    PyObject head;
    T* instance;
  };

  static T*& instance(PyObject* self) { return reinterpret_cast<Holder*>(self)->instance; }

  template <class... Arguments>
  static Object call(Object (T::*method)(Arguments...), T& self, PyObject* const* given,
                     Py_ssize_t count) {
    require(count == sizeof...(Arguments), "another number of arguments");
    std::array<PyObject*, sizeof...(Arguments)> arguments{};
    std::copy_n(given, arguments.size(), arguments.begin());
    return std::apply([&](auto... each) { return (self.*method)(each...); }, arguments);
  }

  static PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject*) {
    return translating_errors([&] {
      require(Items(arguments).size() == T::kArguments, "another number of arguments");
      Object self(type->tp_alloc(type, 0));
      instance(self) = new T(Items(arguments));
      return self;
    });
  }

  static void destroy(PyObject* self) {
    PyTypeObject* type = Py_TYPE(self);
    delete instance(self);
    type->tp_free(self);
    Py_DECREF(type);
  }
};

}  // namespace envserver::core
