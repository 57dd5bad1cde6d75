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

// Each stepper takes the frames, the group, the word that counts steps, a `write` for results that
// are not plain, and the same step in Python, which it calls while the group has an obstacle.
class Stepper {
 public:
  static constexpr std::size_t kArguments = 5;

 protected:
  explicit Stepper(const Items& given)
      : envs_(attribute(given[1], "envs")),
        steps_(given[2]),
        write_(Object::borrow(given[3])),
        fallback_(Object::borrow(given[4])) {}

  Object step_env(PyObject* env, PyObject* action) const {
    return Object(PyObject_CallMethodOneArg(env, step_name_, action));
  }
  Object write(PyObject* results) const { return Object(PyObject_CallOneArg(write_, results)); }
  Object step_in_python() const { return Object(PyObject_CallNoArgs(fallback_)); }

  Object envs_;
  Word steps_;

 private:
  Object write_, fallback_;
  Object step_name_{PyUnicode_InternFromString("step")};
};

class SingleStepper : public Stepper {
 public:
  explicit SingleStepper(const Items& given)
      : Stepper(given),
        frames_(Object::borrow(given[0])),
        get_action_(attribute(given[0], "get_action")),
        put_(attribute(given[0], "put")) {}

  Object step() {
    if (Items(envs_).size() != 1) return step_in_python();
    const Object env = Object::borrow(Items(envs_)[0]), action(PyObject_CallNoArgs(get_action_));
    *steps_ += 1;
    const Object transition = step_env(env, action);
    if (!has_no_info(transition) || Object(PyObject_CallOneArg(put_, transition)) != Py_True)
      return write(transition);
    if (PyObject_SetAttr(frames_, last_name_, transition) < 0) throw PythonError();
    return bytes({});
  }

 private:
  Object frames_, get_action_, put_;
  Object last_name_{PyUnicode_InternFromString("last")};
};

// For `BatchedFrames`, and a group that lists its obstacles.
class BatchedStepper : public Stepper {
 protected:
  explicit BatchedStepper(const Items& given)
      : Stepper(given),
        actions_(attribute(given[0], "plain_actions")),
        write_plain_(attribute(given[0], "write_plain")),
        obstacles_(attribute(given[1], "obstacles")) {}

  bool has_obstacle() const {
    const Items obstacles(obstacles_);
    return std::any_of(obstacles.begin(), obstacles.end(), is_true);
  }
  bool write_plain(PyObject* results) const {
    return Object(PyObject_CallOneArg(write_plain_, results)) == Py_True;
  }

  Slot actions_;

 private:
  Object write_plain_, obstacles_;
};

class NativeStepper : public BatchedStepper {
 public:
  explicit NativeStepper(const Items& given) : BatchedStepper(given) {}

  Object step() {
    if (Items(envs_).size() != 1 || has_obstacle()) return step_in_python();
    const Object envs = Object::borrow(Items(envs_)[0]);
    *steps_ += actions_.count();
    const Object batches = step_env(envs, actions_.copy());
    return has_no_info(batches) && write_plain(batches) ? bytes({}) : write(batches);
  }
};

// It also takes the word for the running row, and a check of the spaces of rows that were reset.
class VectorStepper : public BatchedStepper {
 public:
  static constexpr std::size_t kArguments = 7;

  explicit VectorStepper(const Items& given)
      : BatchedStepper(given),
        tables_(attribute(given[0], "tables")),
        ended_(attribute(attribute(given[1], "state"), "ended")),
        just_reset_(attribute(attribute(given[1], "state"), "just_reset")),
        reset_row_(attribute(given[1], "reset_row")),
        follow_step_(attribute(given[1], "follow_step")),
        running_(given[5]),
        check_spaces_(Object::borrow(given[6])) {
    require(PySet_Check(ended_), "a set of rows");
  }

  Object step() {
    if (Items(envs_).size() != actions_.count() || has_obstacle()) return step_in_python();
    const auto count = static_cast<Py_ssize_t>(actions_.count());
    const Object actions = actions_.copy(), transitions(PyList_New(0));
    *steps_ += count;
    for (Py_ssize_t row = 0; row < count; ++row) {
      *running_ = row + 1;
      if (PyList_Append(transitions, step_row(row, actions)) < 0) throw PythonError();
    }
    *running_ = 0;
    if (Items(just_reset_).size()) Object checked(PyObject_CallOneArg(check_spaces_, just_reset_));
    Object side = has_obstacle() ? none() : pack_infos(transitions);
    if (side != Py_None && write_plain(transitions)) return side;
    return write(transitions);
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
    Object transition = step_env(env, action);
    if (is_transition(transition) && is_false(Items(transition)[2]) &&
        is_false(Items(transition)[3]))
      return transition;
    return Object(PyObject_CallFunctionObjArgs(follow_step_, +row, +transition, nullptr));
  }

  static bool is_false(PyObject* flag) { return flag == Py_False || flag == PyArrayScalar_False; }

  Object tables_, ended_, just_reset_, reset_row_, follow_step_;
  Word running_;
  Object check_spaces_;
  Object codec_name_{PyUnicode_InternFromString("codec")};
  Object pack_name_{PyUnicode_InternFromString("pack")};
};

}  // namespace envserver::core
