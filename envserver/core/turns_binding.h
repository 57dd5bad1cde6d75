// `Turns` for Python, with the methods of its twin in envserver/link/turns.py.
#pragma once

#include "binding.h"
#include "turns.h"

namespace envserver::core {

class Turns {
 public:
  static constexpr std::size_t kArguments = 6;  // memory, workers, cores, spill, pipe, max_message

  explicit Turns(const Items& given)
      : memory_(given[0]),
        turns_(memory_.data(), to_size(given[1]), to_size(given[2]),
               static_cast<int>(to_size(given[3])), static_cast<int>(to_size(given[4])),
               to_size(given[5])) {
    const std::size_t size = memory_.size(), workers = turns_.workers();
    require(workers < size && link::Header(workers).size <= size, "memory that holds the header");
  }

  Object post(PyObject* worker, PyObject* turn, PyObject* message) {
    return turns_.post(index(worker), to_turn(turn), to_bytes(message)), none();
  }
  Object post_all(PyObject* turn) { return turns_.post_all(to_turn(turn)), none(); }
  Object call(PyObject* worker) { return turns_.call(index(worker)), none(); }
  Object ready(PyObject* worker) { return boolean(turns_.ready(index(worker))); }
  Object gone(PyObject* worker) { return boolean(turns_.gone(index(worker))); }
  Object turn(PyObject* worker) { return Object(PyLong_FromLong(turns_.turn(index(worker)))); }
  Object take(PyObject* worker) { return bytes(turns_.take(index(worker))); }
  Object message(PyObject* worker) { return bytes(turns_.message(index(worker))); }
  Object drain() { return turns_.drain(), none(); }
  Object gave_way() { return boolean(turns_.gave_way()); }
  Object spins() { return boolean(turns_.spins()); }
  Object driver_cpu() { return Object(PyLong_FromSize_t(turns_.driver_cpu())); }
  Object close() { return turns_.close(), none(); }

  Object set_asleep(PyObject* asleep) {
    return turns_.set_asleep(asleep == Py_True ? link::kUntilAny : link::kAwake), none();
  }

  Object wait(PyObject* worker, PyObject* deadline) {
    return boolean(wait_for(index(worker), to_double(deadline)));
  }

  Object collect_all(PyObject* deadline) {
    wait_for(link::Turns::kAll, to_double(deadline));
    if (turns_.all_done()) return Object(PyTuple_New(0));
    Object sides(PyTuple_New(static_cast<Py_ssize_t>(turns_.workers())));
    for (std::size_t worker = 0; worker < turns_.workers(); ++worker) {
      const auto side = turns_.side(worker);
      if (!side) return none();
      PyTuple_SET_ITEM(+sides, worker, bytes(*side).release());
    }
    return sides;
  }

  Object await_turn(PyObject* given, PyObject* seconds) {
    const std::size_t worker = index(given);
    const double limit = to_double(seconds);
    without_gil([&] { turns_.await_turn(worker, limit); });
    const link::Turn turn = turns_.turn(worker);
    return Object(PyLong_FromLong(turn & 1 ? turn : 0));
  }

  Object answer(PyObject* worker, PyObject* turn, PyObject* message) {
    return turns_.answer(index(worker), to_turn(turn), to_bytes(message)), none();
  }

  // A `Loop` of envserver/worker/lock_steps.py. It stops when the worker may have come
  // to spin beside another, which is for spreading.py to look at.
  Object answer_lock_steps(PyObject* given, PyObject* step, PyObject* room) {
    const std::size_t worker = index(given), most = to_size(room);
    const auto placement = [&] {
      return std::tuple(sched_getcpu(), turns_.driver_cpu(), turns_.spins());
    };
    const auto first_placement = placement();
    do {
      PyObject* returned = PyObject_CallNoArgs(step);
      if (!returned && PyErr_ExceptionMatches(PyExc_Exception)) return take_exception();
      Object message(returned);
      if (to_bytes(message).size() > std::min(most, link::Turns::kInline) || turns_.watched(worker))
        return message;
      turns_.answer(worker, link::kSide, to_bytes(message));
      without_gil([&] { turns_.await_turn(worker, kSignalSeconds); });
      if (PyErr_CheckSignals() < 0) throw PythonError();
    } while (turns_.turn(worker) == link::kLockStep && placement() == first_placement);
    return none();
  }

 private:
  // A signal that comes just before a sleep, or to another thread, does not end that sleep.
  static constexpr double kSignalSeconds = 0.1;

  static link::Turn to_turn(PyObject* number) { return static_cast<link::Turn>(to_size(number)); }

  std::size_t index(PyObject* number) const {
    const std::size_t worker = to_size(number);
    require(worker < turns_.workers(), "one of the link's workers");
    return worker;
  }

  bool wait_for(std::size_t worker, double deadline) {
    const auto sleep = [&] {
      return turns_.sleep(worker, std::min(deadline, link::now() + kSignalSeconds));
    };
    if (turns_.ready(worker) || without_gil([&] { return turns_.spin(worker) || sleep(); }))
      return true;
    while (link::now() < deadline) {
      if (PyErr_CheckSignals() < 0) throw PythonError();
      if (without_gil(sleep)) return true;
    }
    return turns_.ready(worker);
  }

  Bytes memory_;
  link::Turns turns_;
};

}  // namespace envserver::core
