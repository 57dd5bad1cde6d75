// A worker's lock step, for as long as nothing happens but steps.
//
// A worker that shares its core starts each step with cold caches, and each Python call around the
// environments then costs as much as a cheap one. Whatever concerns an episode is left to the
// group.
#pragma once

#include "batches.h"

namespace envserver::core {

using Word = First<std::uint64_t>;

inline bool has_no_info(PyObject* transition) {
  if (!is_transition(transition)) return false;
  PyObject* info = PyTuple_GET_ITEM(transition, 4);
  return PyDict_CheckExact(info) && PyDict_GET_SIZE(info) == 0;
}

inline bool any_is_true(PyObject* values) {
  const Items items(values);
  return std::any_of(items.begin(), items.end(), is_true);
}

// Each stepper takes the frames, the group, the word that counts steps, a `write` for results that
// are not plain, and the same step in Python, which it calls while the group has an obstacle.
class SingleStepper {
 public:
  static constexpr std::size_t kArguments = 5;

  explicit SingleStepper(const Items& given)
      : frames_(Object::borrow(given[0])),
        get_action_(attribute(given[0], "get_action")),
        put_(attribute(given[0], "put")),
        envs_(attribute(given[1], "envs")),
        steps_(given[2]),
        write_(Object::borrow(given[3])),
        fallback_(Object::borrow(given[4])) {}

  Object step() {
    if (Items(envs_).size() != 1) return Object(PyObject_CallNoArgs(fallback_));
    const Object env = Object::borrow(Items(envs_)[0]), action(PyObject_CallNoArgs(get_action_));
    *steps_ += 1;
    const Object transition(PyObject_CallMethodOneArg(env, step_name_, action));
    if (!has_no_info(transition) || Object(PyObject_CallOneArg(put_, transition)) != Py_True)
      return Object(PyObject_CallOneArg(write_, transition));
    if (PyObject_SetAttr(frames_, last_name_, transition) < 0) throw PythonError();
    return bytes({});
  }

 private:
  Object frames_, get_action_, put_, envs_;
  Word steps_;
  Object write_, fallback_;
  Object step_name_{PyUnicode_InternFromString("step")};
  Object last_name_{PyUnicode_InternFromString("last")};
};

class NativeStepper {
 public:
  static constexpr std::size_t kArguments = 5;

  explicit NativeStepper(const Items& given)
      : actions_(attribute(given[0], "plain_actions")),
        write_plain_(attribute(given[0], "write_plain")),
        envs_(attribute(given[1], "envs")),
        obstacles_(attribute(given[1], "obstacles")),
        steps_(given[2]),
        write_(Object::borrow(given[3])),
        fallback_(Object::borrow(given[4])) {}

  Object step() {
    if (Items(envs_).size() != 1 || any_is_true(obstacles_))
      return Object(PyObject_CallNoArgs(fallback_));
    const Object envs = Object::borrow(Items(envs_)[0]);
    *steps_ += actions_.count();
    const Object batches(PyObject_CallMethodOneArg(envs, step_name_, actions_.copy()));
    if (has_no_info(batches) && Object(PyObject_CallOneArg(write_plain_, batches)) == Py_True)
      return bytes({});
    return Object(PyObject_CallOneArg(write_, batches));
  }

 private:
  Slot actions_;
  Object write_plain_, envs_, obstacles_;
  Word steps_;
  Object write_, fallback_;
  Object step_name_{PyUnicode_InternFromString("step")};
};

// It also takes the word for the running row, and a check of the spaces of rows that were reset.
class VectorStepper {
 public:
  static constexpr std::size_t kArguments = 7;

  explicit VectorStepper(const Items& given)
      : actions_(attribute(given[0], "plain_actions")),
        write_plain_(attribute(given[0], "write_plain")),
        tables_(attribute(given[0], "tables")),
        envs_(attribute(given[1], "envs")),
        obstacles_(attribute(given[1], "obstacles")),
        ended_(attribute(attribute(given[1], "state"), "ended")),
        just_reset_(attribute(attribute(given[1], "state"), "just_reset")),
        reset_row_(attribute(given[1], "reset_row")),
        follow_step_(attribute(given[1], "follow_step")),
        steps_(given[2]),
        write_(Object::borrow(given[3])),
        fallback_(Object::borrow(given[4])),
        running_(given[5]),
        check_spaces_(Object::borrow(given[6])) {
    require(PySet_Check(ended_), "a set of rows");
  }

  Object step() {
    if (Items(envs_).size() != actions_.count() || any_is_true(obstacles_))
      return Object(PyObject_CallNoArgs(fallback_));
    const auto count = static_cast<Py_ssize_t>(actions_.count());
    const Object actions = actions_.copy(), transitions(PyList_New(0));
    *steps_ += count;
    for (Py_ssize_t row = 0; row < count; ++row) {
      *running_ = row + 1;
      if (PyList_Append(transitions, step_row(row, actions)) < 0) throw PythonError();
    }
    *running_ = 0;
    if (Items(just_reset_).size()) Object checked(PyObject_CallOneArg(check_spaces_, just_reset_));
    Object side = any_is_true(obstacles_) ? none() : pack_infos(transitions);
    if (side != Py_None && Object(PyObject_CallOneArg(write_plain_, transitions)) == Py_True)
      return side;
    return Object(PyObject_CallOneArg(write_, transitions));
  }

 private:
  // Empty for empty infos. None, unless the infos make a table of the last one's form.
  Object pack_infos(PyObject* transitions) const {
    const Items made(transitions);
    if (std::all_of(made.begin(), made.end(), has_no_info)) return bytes({});
    const Object codec(PyObject_GetAttr(tables_, codec_name_));
    if (codec == Py_None) return none();
    return Object(PyObject_CallMethodOneArg(codec, pack_name_, transitions));
  }

  Object step_row(Py_ssize_t index, PyObject* actions) const {
    const Object row(PyLong_FromSsize_t(index));
    if (PySet_Contains(ended_, row) == 1) return Object(PyObject_CallOneArg(reset_row_, row));
    const Object env(PySequence_GetItem(envs_, index)), action(PySequence_GetItem(actions, index));
    Object transition(PyObject_CallMethodOneArg(env, step_name_, action));
    if (is_transition(transition) && is_false(Items(transition)[2]) &&
        is_false(Items(transition)[3]))
      return transition;
    return Object(PyObject_CallFunctionObjArgs(follow_step_, +row, +transition, nullptr));
  }

  static bool is_false(PyObject* flag) { return flag == Py_False || flag == PyArrayScalar_False; }

  Slot actions_;
  Object write_plain_, tables_;
  Object envs_, obstacles_, ended_, just_reset_, reset_row_, follow_step_;
  Word steps_;
  Object write_, fallback_;
  Word running_;
  Object check_spaces_;
  Object step_name_{PyUnicode_InternFromString("step")};
  Object codec_name_{PyUnicode_InternFromString("codec")};
  Object pack_name_{PyUnicode_InternFromString("pack")};
};

}  // namespace envserver::core
