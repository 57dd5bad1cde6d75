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

  Object close() { return turns_.close(), while_waiting_ = none(); }
  Object call_while_waiting(PyObject* given) {
    return while_waiting_ = Object::borrow(given), none();
  }
  Object has_turn(PyObject* worker) { return boolean(turns_.has_turn(index(worker))); }
  Object gone(PyObject* worker) { return boolean(turns_.gone(index(worker))); }
  Object wake(PyObject* worker) { return turns_.wake(index(worker)), none(); }
  Object ready() { return boolean(turns_.ready()); }
  Object fileno() { return Object(PyLong_FromLong(turns_.pipe())); }
  Object drain() { return turns_.drain(), none(); }

  Object message(PyObject* worker) {
    const auto message = turns_.message(index(worker));
    if (!message) throw std::invalid_argument("a message claims bytes that it does not have");
    return bytes(*message);
  }

  Object post(PyObject* turn, PyObject* given, PyObject* timeout) {
    const Items messages(given);
    require(messages.size() == turns_.workers(), "an entry for each worker");
    const double deadline = link::now() + to_double(timeout);
    for (std::size_t worker = 0; worker < messages.size(); ++worker) {
      if (messages[worker] != Py_None)
        turns_.post(worker, to_turn(turn), to_bytes(messages[worker]), deadline);
    }
    return turns_.wake_posted(), none();
  }

  Object collect(PyObject* given, PyObject* until) {
    const auto which = static_cast<std::ptrdiff_t>(to_double(given));
    wait(which, to_double(until));
    Object answers(PyList_New(static_cast<Py_ssize_t>(turns_.workers())));
    for (PyObject*& each : Items(answers)) each = none().release();
    turns_.take(which, [&](std::size_t worker, const link::Answer& answer) {
      Object entry = bytes(answer.message);
      if (answer.kind != link::Answer::kMessage)
        entry = Object(Py_BuildValue(answer.kind == link::Answer::kResult ? "[O]" : "[]", +entry));
      PyList_SetItem(answers, static_cast<Py_ssize_t>(worker), entry.release());
    });
    return answers;
  }

  Object await_turn(PyObject* given, PyObject* seconds) {
    const std::size_t worker = index(given);
    const double limit = to_double(seconds);
    return Object(PyLong_FromLong(without_gil([&] { return turns_.await_turn(worker, limit); })));
  }

  Object answer(PyObject* worker, PyObject* turn, PyObject* message) {
    return turns_.answer(index(worker), to_turn(turn), to_bytes(message)), none();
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

  void wait(std::ptrdiff_t which, double until) {
    call_if_due();
    if (until <= 0 || without_gil([&] { return turns_.spin(which); })) return;
    while (!turns_.are_due(which) && link::now() < until) {
      if (PyErr_CheckSignals() < 0) throw PythonError();
      const double wake_at = std::min(until, link::now() + kSignalSeconds);
      without_gil([&] { return turns_.sleep(which, wake_at), true; });
      call_if_due();
    }
  }

  void call_if_due() {
    if (while_waiting_ == Py_None || link::now() < next_call_) return;
    next_call_ = link::now() + kSignalSeconds;
    const Object function = while_waiting_, result(PyObject_CallNoArgs(function));
  }

  Bytes memory_;
  link::Turns turns_;
  Object while_waiting_ = none();
  double next_call_ = 0;
};

}  // namespace envserver::core
