// A client's whole step in one call: the twin of agentclient/stepping/steady_step.py, for results
// that lie in the session's frame and have one array of observations.
#pragma once

#include "slot.h"
#include "turns.h"

namespace envserver::core {

class SteadyStep {
 public:
  // post, collect, batch, timeout, actions, the four results, the rewards' tag, each tag's dtype
  static constexpr std::size_t kArguments = 8;

  explicit SteadyStep(const Items& given)
      : post_(Object::borrow(given[0])),
        collect_(Object::borrow(given[1])),
        batch_(Object::borrow(given[2])),
        timeout_(to_double(given[3])),
        actions_(given[4]),
        results_(to_slots(given[5])),
        reward_tag_(given[6]),
        reward_types_(Object::borrow(given[7])) {
    require(results_.size() == 4 && PyDict_Check(reward_types_), "four arrays, and a dict");
  }

  Object step(PyObject* actions, PyObject* copy) {
    if (!actions_.put_rows(actions, 0, actions_.count())) return none();
    const Object posted(PyObject_CallOneArg(post_, turn_));
    Object deadline(PyFloat_FromDouble(link::now() + timeout_));
    const Object sides(PyObject_CallOneArg(collect_, deadline));
    if (sides == Py_None) return deadline;
    const Object infos(Items(sides).size() ? PyObject_CallOneArg(batch_, sides) : PyDict_New());
    if (infos == Py_None) return deadline;
    const Object observations = is_true(copy) ? results_[0].copy() : results_[0].rows();
    return Object(PyTuple_Pack(5, +observations, +rewards(), +results_[2].copy(),
                               +results_[3].copy(), +infos));
  }

 private:
  Object rewards() const {
    PyObject* type = *reward_tag_
                         ? PyDict_GetItem(reward_types_, Object(PyLong_FromLong(*reward_tag_)))
                         : nullptr;
    return type ? results_[1].copy_as(type) : results_[1].copy();
  }

  Object post_, collect_, batch_;
  double timeout_;
  Slot actions_;
  std::vector<Slot> results_;
  First<std::uint8_t> reward_tag_;
  Object reward_types_;
  Object turn_{PyLong_FromLong(link::kLockStep)};
};

}  // namespace envserver::core
