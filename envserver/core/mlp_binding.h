// The compiled form of the `forward` of `NumpyMlp` in envserver/policy/mlp.py.
#pragma once

#include <numeric>

#include "mlp_kernel.h"
#include "slot.h"

namespace envserver::core {

inline float* floats(PyArrayObject* array) { return static_cast<float*>(PyArray_DATA(array)); }

class Mlp {
 public:
  static constexpr std::size_t kArguments = 2;  // each layer's weight and bias, and whether tanh

  static Items arguments(PyObject* pair) {
    require(Items(pair).size() == kArguments, "a network's layers and its activation");
    return Items(pair);
  }

  explicit Mlp(const Items& given) {
    std::size_t size = 0;
    for (PyObject* layer : Items(given[0])) {
      require(Items(layer).size() == 2, "a weight and a bias");
      PyArrayObject *weight = keep(Items(layer)[0], 2), *bias = keep(Items(layer)[1], 1);
      const npy_intp outputs = PyArray_DIM(weight, 0), inputs = PyArray_DIM(weight, 1);
      require(
          PyArray_DIM(bias, 0) == outputs && (layers_.empty() || layers_.back().outputs == inputs),
          "layers that fit together");
      if (!layers_.empty()) hidden_ += inputs;
      layers_.push_back({inputs, outputs, floats(weight), floats(bias), nullptr, nullptr});
      size += outputs * (inputs + 1);
    }
    require(!layers_.empty(), "a layer");
    gradients_.resize(size);
    float* next = gradients_.data();
    for (MlpLayer& layer : layers_) {
      layer.weight_gradient = next;
      layer.bias_gradient = next + layer.outputs * layer.inputs;
      next = layer.bias_gradient + layer.outputs;
    }
    kernel_.emplace(layers_, given[1] == Py_True);
  }

  Object forward(PyObject* given, PyObject* given_dropout) {
    const Object features = matrix(given, layers_.front().inputs);
    const npy_intp count = PyArray_DIM(as_array(features), 0), width = layers_.back().outputs;
    const Object dropout = given_dropout == Py_None ? Object() : matrix(given_dropout, hidden_);
    require(!dropout || PyArray_DIM(as_array(dropout), 0) == count, "dropout for each sample");
    rows_.resize(count);
    std::iota(rows_.begin(), rows_.end(), 0);
    kernel_->forward(floats(as_array(features)), rows_.data(), count,
                     dropout ? floats(as_array(dropout)) : nullptr);
    const npy_intp shape[] = {count, width};
    Object outputs(PyArray_SimpleNew(2, shape, NPY_FLOAT));
    float* into = floats(as_array(outputs));
    for (npy_intp sample = 0; sample < count; ++sample) {
      for (npy_intp unit = 0; unit < width; ++unit) *into++ = kernel_->output(sample, unit);
    }
    return outputs;
  }

  MlpKernel& kernel() { return *kernel_; }
  npy_intp inputs() const { return layers_.front().inputs; }
  std::vector<float>& gradients() { return gradients_; }  // Of each weight and bias in turn.

 private:
  // Contiguous, and of float32.
  static Object matrix(PyObject* given, npy_intp columns) {
    Object made(PyArray_FROMANY(given, NPY_FLOAT, 2, 2, NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST));
    require(PyArray_DIM(as_array(made), 1) == columns, "a column for each unit");
    return made;
  }

  PyArrayObject* keep(PyObject* given, int axes) {
    PyArrayObject* array = as_array(given);
    require(PyArray_Check(given) && PyArray_ISCARRAY_RO(array) &&
                PyArray_TYPE(array) == NPY_FLOAT && PyArray_NDIM(array) == axes,
            "a contiguous array of float32");
    owners_.push_back(Object::borrow(given));
    return array;
  }

  std::vector<Object> owners_;
  std::vector<MlpLayer> layers_;
  npy_intp hidden_ = 0;
  std::vector<float> gradients_;
  std::vector<std::int64_t> rows_;
  std::optional<MlpKernel> kernel_;
};

}  // namespace envserver::core
