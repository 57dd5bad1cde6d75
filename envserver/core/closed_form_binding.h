// `ClosedForm` for Python, with the method of its twin in agentclient/learn/algorithms.
#pragma once

#include "closed_form.h"
#include "mlp_binding.h"

namespace envserver::core {

class PpoGradient {
 public:
  // The actor's and the critic's arguments as an Mlp, log_std or None, the five columns of the
  // samples, the three numbers of the objective, and whether to work side by side.
  static constexpr std::size_t kArguments = 6;

  explicit PpoGradient(const Items& given)
      : actor_(Mlp::arguments(given[0])),
        critic_(Mlp::arguments(given[1])),
        of_log_std_(given[2] == Py_None ? 0 : actor_.kernel().width()),
        closed_form_(actor_.kernel(), critic_.kernel(),
                     given[2] == Py_None ? nullptr : keep(given[2], of_log_std_.size()),
                     of_log_std_.data(), given[5] == Py_True) {
    const Items columns(given[3]), numbers(given[4]);
    require(columns.size() == 5 && numbers.size() == 3, "five columns and three numbers");
    require(actor_.inputs() == critic_.inputs(), "networks with the same inputs");
    require(PyArray_Check(columns[4]), "arrays");
    count_ = PyArray_SIZE(as_array(columns[4]));
    samples_ = {keep(columns[0], count_ * actor_.inputs()),
                keep(columns[1], count_ * std::max<std::size_t>(of_log_std_.size(), 1)),
                keep(columns[2], count_), keep(columns[3], count_), keep(columns[4], count_)};
    objective_ = {to_double(numbers[0]), to_double(numbers[1]), to_double(numbers[2])};
  }

  Object gradient(PyObject* given) {
    const Object rows(PyArray_FROMANY(given, NPY_INT64, 1, 1, NPY_ARRAY_IN_ARRAY));
    const auto* first = static_cast<const std::int64_t*>(PyArray_DATA(as_array(rows)));
    const npy_intp count = PyArray_SIZE(as_array(rows));
    const auto is_sample = [this](std::int64_t row) { return 0 <= row && row < count_; };
    require(count > 0 && std::all_of(first, first + count, is_sample), "rows of the samples");
    const std::array parts = {&of_log_std_, &actor_.gradients(), &critic_.gradients()};
    npy_intp size = 0;
    for (std::vector<float>* part : parts) {
      std::fill(part->begin(), part->end(), 0.0F);
      size += static_cast<npy_intp>(part->size());
    }
    closed_form_.add_gradients(samples_, first, count, objective_);
    Object found(PyArray_SimpleNew(1, &size, NPY_FLOAT));
    float* into = floats(as_array(found));
    for (const std::vector<float>* part : parts) into = std::copy(part->begin(), part->end(), into);
    return found;
  }

 private:
  const float* keep(PyObject* given, std::size_t size) {
    PyArrayObject* array = as_array(given);
    require(PyArray_Check(given) && PyArray_ISCARRAY_RO(array) &&
                PyArray_TYPE(array) == NPY_FLOAT && std::size_t(PyArray_SIZE(array)) == size,
            "a contiguous array of float32, of the right size");
    owners_.push_back(Object::borrow(given));
    return floats(array);
  }

  std::vector<Object> owners_;
  Mlp actor_, critic_;
  std::vector<float> of_log_std_;
  ClosedForm closed_form_;
  npy_intp count_ = 0;
  Samples samples_{};
  Objective objective_{};
};

}  // namespace envserver::core
