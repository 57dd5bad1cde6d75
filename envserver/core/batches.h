// A vector's arrays: whole batches at the client, and one environment's rows at a time in a worker.
#pragma once

#include "slot.h"

namespace envserver::core {

// The twin of envserver/wire/frames/columns.py.
class Columns {
 public:
  static constexpr std::size_t kArguments = 1;  // arrays

  explicit Columns(const Items& given) : slots_(to_slots(given[0])) {}

  Object fill(PyObject* given, PyObject* first, PyObject* total) {
    const Items batches(given);
    require(batches.size() == slots_.size(), "a batch for each array");
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (!slots_[i].put_rows(batches[i], to_size(first), to_size(total))) return boolean(false);
    }
    return boolean(true);
  }

  Object copies() {
    Object made(PyList_New(static_cast<Py_ssize_t>(slots_.size())));
    for (std::size_t i = 0; i < slots_.size(); ++i)
      PyList_SET_ITEM(+made, i, slots_[i].copy().release());
    return made;
  }

 private:
  std::vector<Slot> slots_;
};

// The twin of envserver/worker/frames/row_writer.py.
class RowWriter {
 public:
  static constexpr std::size_t kArguments = 5;  // paths, observations, rewards, two flags

  explicit RowWriter(const Items& given)
      : paths_(PySequence_Tuple(given[0])),
        observations_(to_slots(given[1])),
        rewards_(given[2]),
        terminated_(given[3]),
        truncated_(given[4]) {
    require(Items(paths_).size() == observations_.size() && rewards_.holds_scalars_of(NPY_DOUBLE) &&
                terminated_.holds_scalars_of(NPY_BOOL) && truncated_.holds_scalars_of(NPY_BOOL),
            "a path for each leaf, float64 rewards and bool flags");
    count_ = std::min({rewards_.count(), terminated_.count(), truncated_.count()});
    for (const Slot& slot : observations_) count_ = std::min(count_, slot.count());
  }

  Object write(PyObject* given) {
    const Items transitions(given);
    require(transitions.size() <= count_, "a row for each transition");
    for (std::size_t row = 0; row < transitions.size(); ++row) {
      if (!is_transition(transitions[row])) return boolean(false);
      const Items values(transitions[row]);
      if (!put_observation(row, values[0]) || !put_reward(row, values[1]) ||
          !put_flag(terminated_, row, values[2]) || !put_flag(truncated_, row, values[3]))
        return boolean(false);
    }
    return boolean(true);
  }

 private:
  // Null unless plain dicts and tuples lead there.
  static PyObject* pick(PyObject* value, PyObject* path) {
    for (PyObject* key : Items(path)) {
      if (PyDict_CheckExact(value) && PyUnicode_CheckExact(key)) {
        value = PyDict_GetItem(value, key);
      } else if (PyTuple_CheckExact(value) && PyLong_CheckExact(key)) {
        const Py_ssize_t index = PyLong_AsSsize_t(key);
        PyErr_Clear();
        value = index >= 0 && index < PyTuple_GET_SIZE(value) ? Items(value)[index] : nullptr;
      } else {
        value = nullptr;
      }
      if (!value) break;
    }
    return value;
  }

  bool put_observation(std::size_t row, PyObject* observation) const {
    const Items paths(paths_);
    for (std::size_t leaf = 0; leaf < observations_.size(); ++leaf) {
      const Slot& slot = observations_[leaf];
      PyObject* value = pick(observation, paths[leaf]);
      if (!value) return false;
      if (slot.put_array(row, value) || slot.put_scalar(row, value)) continue;
      if (!PyLong_CheckExact(value) || !slot.holds_scalars_of(NPY_INT64) ||
          !store_int(slot.row(row), value))
        return false;
    }
    return true;
  }

  bool put_reward(std::size_t row, PyObject* reward) const {
    char* into = rewards_.row(row);
    if (PyFloat_CheckExact(reward)) return store(into, PyFloat_AS_DOUBLE(reward));
    if (Py_TYPE(reward) == &PyFloatArrType_Type)
      return store<double>(into, PyArrayScalar_VAL(reward, Float));
    if (PyLong_CheckExact(reward))
      return store_int(into, reward) && store(into, static_cast<double>(load<std::int64_t>(into)));
    return rewards_.put_scalar(row, reward);
  }

  static bool put_flag(const Slot& slot, std::size_t row, PyObject* flag) {
    return PyBool_Check(flag) ? store(slot.row(row), flag == Py_True) : slot.put_scalar(row, flag);
  }

  Object paths_;
  std::vector<Slot> observations_;
  Slot rewards_, terminated_, truncated_;
  std::size_t count_;
};

// Does what `NativeFrames` does with all of a transition but its infos, or returns False.
class BatchWriter {
 public:
  // the four results, the rewards' tag, each type's tag
  static constexpr std::size_t kArguments = 3;

  explicit BatchWriter(const Items& given)
      : slots_(to_slots(given[0])), reward_tag_(given[1]), tags_(Object::borrow(given[2])) {
    require(slots_.size() == 4 && PyDict_Check(tags_), "four arrays, and a dict");
  }

  Object write(PyObject* transition) {
    if (!is_transition(transition)) return boolean(false);
    const Items batches(transition);
    const auto put = [&](std::size_t i) {
      return slots_[i].put_rows(batches[i], 0, slots_[i].count());
    };
    return boolean(put(0) && put_rewards(batches[1]) && put(2) && put(3));
  }

 private:
  bool put_rewards(PyObject* rewards) const {
    if (!PyArray_CheckExact(rewards)) return false;
    auto* type = reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(rewards))->typeobj);
    PyObject* tag = PyDict_GetItem(tags_, type);
    if (!tag || !slots_[1].put_cast(rewards)) return false;
    *reward_tag_ = to_size(tag);
    return true;
  }

  std::vector<Slot> slots_;
  First<std::uint8_t> reward_tag_;
  Object tags_;
};

}  // namespace envserver::core
