// A vector's usual results into their rows. envserver/worker/frames/vector.py writes any others.
#pragma once

#include "rows.h"

namespace envserver::core {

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

  // Writes all of each transition but its info, and says whether any has one. None if it declines.
  Object write(PyObject* rows, PyObject* given) {
    const Items transitions(given);
    bool has_infos = false;
    const bool fits = for_each_row(rows, count_, [&](std::size_t at, std::size_t row) {
      if (at >= transitions.size() || !is_transition(transitions[at])) return false;
      const Items values(transitions[at]);
      has_infos |= !PyDict_CheckExact(values[4]) || PyDict_GET_SIZE(values[4]);
      return put_observation(row, values[0]) && put_reward(row, values[1]) &&
             put_flag(terminated_, row, values[2]) && put_flag(truncated_, row, values[3]);
    });
    return fits ? boolean(has_infos) : none();
  }

 private:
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

}  // namespace envserver::core
