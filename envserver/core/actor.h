// The usual step of `Actor` in envserver/policy/actor.py, from a frame's rows to a frame's rows:
// one Box of floats is observed, and the action is a Discrete or a Box of float32.
#pragma once

#include <cmath>

#include "mlp_binding.h"

namespace envserver::core {

class RowActor {
 public:
  // The arguments of an Mlp, the rows of observations and of actions, and a list of arrays: the
  // normaliser's mean, scale and clip, and the action's two bounds.
  static constexpr std::size_t kArguments = 4;

  explicit RowActor(const Items& given)
      : mlp_(Mlp::arguments(given[0])),
        observations_(given[1]),
        actions_(given[2]),
        count_(observations_.count()),
        inputs_(mlp_.inputs()),
        width_(mlp_.kernel().width()),
        is_discrete_(actions_.holds_scalars_of(NPY_INT64)),
        features_(count_ * inputs_),
        rows_(count_) {
    const bool has_floats = observations_.type() == NPY_FLOAT;
    require((has_floats || observations_.type() == NPY_DOUBLE) &&
                observations_.row_size() == inputs_ * (has_floats ? 4 : 8),
            "a float for each input");
    require(actions_.count() == count_ && (is_discrete_ || (actions_.type() == NPY_FLOAT &&
                                                            actions_.row_size() == 4 * width_)),
            "an action for each row");
    const Items numbers(given[3]);
    require(numbers.size() == 5, "five arrays");
    const std::array sizes = {inputs_, inputs_, std::size_t{1}, width_, width_};
    const std::array targets = {&mean_, &scale_, &clip_, &low_, &high_};
    for (std::size_t at = 0; at < sizes.size(); ++at) {
      const Object array = vector_of(numbers[at], sizes[at]);
      targets[at]->assign(floats(as_array(array)), floats(as_array(array)) + sizes[at]);
    }
    std::iota(rows_.begin(), rows_.end(), 0);
  }

  // It writes the actions, and returns the raw ones as bytes. `given` is the noise, or None.
  Object act(PyObject* given) {
    const Object noise = given == Py_None ? Object() : vector_of(given, count_ * width_);
    read_features();
    MlpKernel& kernel = mlp_.kernel();
    kernel.forward(features_.data(), rows_.data(), static_cast<std::int64_t>(count_));
    outputs_.clear();
    for (const std::int64_t row : rows_) {
      for (std::int64_t unit = 0; unit < kernel.width(); ++unit) {
        const float output = kernel.output(row, unit);
        outputs_.push_back(noise ? output + floats(as_array(noise))[outputs_.size()] : output);
      }
    }
    return is_discrete_ ? put_choices() : put_numbers();
  }

 private:
  static Object vector_of(PyObject* given, std::size_t size) {
    Object made(PyArray_FROMANY(given, NPY_FLOAT, 0, 2, NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST));
    require(std::size_t(PyArray_SIZE(as_array(made))) == size, "another number of floats");
    return made;
  }

  // As in NumPy, a NaN stays.
  static float clip(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

  void read_features() {
    const char* from = observations_.row(0);
    const bool has_floats = observations_.type() == NPY_FLOAT;
    for (std::size_t at = 0; at < features_.size(); ++at) {
      const float x = has_floats ? load<float>(from + 4 * at) : float(load<double>(from + 8 * at));
      features_[at] = clip((x - mean_[at % inputs_]) * scale_[at % inputs_], -clip_[0], clip_[0]);
    }
  }

  Object put_choices() {
    for (std::size_t row = 0; row < count_; ++row) {
      const float *logits = &outputs_[row * width_], *best = logits;
      for (const float* each = logits; each < logits + width_ && !std::isnan(*best); ++each) {
        if (!(*each <= *best)) best = each;
      }
      store<std::int64_t>(actions_.row(row), best - logits);
    }
    return bytes({actions_.row(0), count_ * actions_.row_size()});
  }

  Object put_numbers() {
    for (std::size_t at = 0; at < outputs_.size(); ++at)
      store(actions_.row(0) + 4 * at, clip(outputs_[at], low_[at % width_], high_[at % width_]));
    return bytes({reinterpret_cast<const char*>(outputs_.data()), 4 * outputs_.size()});
  }

  Mlp mlp_;
  Slot observations_, actions_;
  std::size_t count_, inputs_, width_;
  bool is_discrete_;
  std::vector<float> features_, outputs_, mean_, scale_, clip_, low_, high_;
  std::vector<std::int64_t> rows_;
};

}  // namespace envserver::core
