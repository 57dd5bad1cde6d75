// A single environment's values, in front of their codecs in envserver/wire/frames/codecs.py.
#pragma once

#include "slot.h"

namespace envserver::core {

// One value. Whatever is unusual goes to the Python codec.
class ValueCodec {
 public:
  static constexpr std::size_t kArguments = 2;  // the Python codec, and its Slot or None

  explicit ValueCodec(const Items& given) : fallback_(Object::borrow(given[0])) {
    if (given[1] == Py_None) return;
    slot_.emplace(attribute(given[1], "rows"));
    tag_.emplace(attribute(given[1], "tags"));
    require(tag_->size() > 0, "room for a tag");
  }

  Object put(PyObject* value) {
    if (slot_ && (slot_->holds_scalars() ? put_scalar(value) : slot_->put_array(0, value)))
      return boolean(true);
    return Object(PyObject_CallMethod(fallback_, "put", "(O)", value));
  }

  Object get() {
    if (slot_) {
      const char tag = *tag_->data();
      const char* data = slot_->row(0);
      if (!slot_->holds_scalars() || tag == kOwn) return slot_->copy_row(0);
      if (tag == kBool && slot_->holds_scalars_of(NPY_BOOL)) return boolean(*data != 0);
      if (tag == kInt && slot_->holds_scalars_of(NPY_INT64))
        return Object(PyLong_FromLongLong(load<std::int64_t>(data)));
      if (tag == kFloat && slot_->holds_scalars_of(NPY_DOUBLE))
        return Object(PyFloat_FromDouble(load<double>(data)));
    }
    return Object(PyObject_CallMethod(fallback_, "get", nullptr));
  }

 private:
  bool put_scalar(PyObject* value) {
    char* data = slot_->row(0);
    if (PyFloat_CheckExact(value) && slot_->holds_scalars_of(NPY_DOUBLE))
      return store(data, PyFloat_AS_DOUBLE(value)) && tag(kFloat);
    if (PyBool_Check(value) && slot_->holds_scalars_of(NPY_BOOL))
      return store(data, value == Py_True) && tag(kBool);
    if (PyLong_CheckExact(value) && slot_->holds_scalars_of(NPY_INT64))
      return store_int(data, value) && tag(kInt);
    return slot_->put_scalar(0, value) && tag(kOwn);
  }

  bool tag(Tag tag) { return *tag_->data() = tag, true; }

  Object fallback_;
  std::optional<Slot> slot_;
  std::optional<Bytes> tag_;
};

// The observation, the reward and the two flags: the twin of `TransitionCodec`.
class TransitionCodec {
 public:
  static constexpr std::size_t kArguments = 1;  // ValueCodec's arguments, for each of the four

  explicit TransitionCodec(const Items& given) {
    for (PyObject* each : Items(given[0])) {
      require(Items(each).size() == ValueCodec::kArguments, "a codec and its slot");
      codecs_.emplace_back(Items(each));
    }
    require(codecs_.size() == 4, "four codecs");
  }

  Object put(PyObject* transition) {
    if (!is_transition(transition)) return boolean(false);
    for (std::size_t i = 0; i < 4; ++i) {
      if (codecs_[i].put(Items(transition)[i]) != Py_True) return boolean(false);
    }
    return boolean(true);
  }

  Object get(PyObject* info) {
    Object transition(PyTuple_New(5));
    for (std::size_t i = 0; i < 4; ++i)
      PyTuple_SET_ITEM(+transition, i, codecs_[i].get().release());
    PyTuple_SET_ITEM(+transition, 4, Py_NewRef(info));
    return transition;
  }

 private:
  std::vector<ValueCodec> codecs_;
};

}  // namespace envserver::core
