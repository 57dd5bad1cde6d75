// Python's spaces, observations and settings as the agent takes them, and its actions back.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/agent.h"

namespace nativerl {

namespace py = pybind11;
using agentclient::Array;
using agentclient::DType;
using agentclient::Shape;
using agentclient::Space;
using agentclient::Value;

template <class T>
using Contiguous = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::vector<T> to_vector(const py::handle& numbers) {
  const Contiguous<T> array(py::reinterpret_borrow<py::object>(numbers));
  return {array.data(), array.data() + array.size()};
}

inline Value to_value(const py::handle& object) {
  if (py::isinstance<py::bool_>(object)) return object.cast<bool>();
  if (py::isinstance<py::str>(object)) return object.cast<std::string>();
  if (py::isinstance<py::list>(object) || py::isinstance<py::tuple>(object)) {
    Value::List items;
    for (const py::handle item : object) items.push_back(to_value(item));
    return items;
  }
  if (py::hasattr(object, "__index__")) return object.cast<std::int64_t>();
  return py::hasattr(object, "__float__") ? Value(object.cast<double>()) : Value();
}

inline DType to_dtype(const py::object& dtype) {
  return DType::named(py::str(py::dtype::from_args(dtype).attr("name")).cast<std::string>());
}

// From {"stype": "Box" or "Discrete", "dtype": ..., "shape": ...}. A Box may add "low" and "high".
inline Space from_description(const py::dict& description) {
  for (const char* key : {"stype", "dtype", "shape"}) {
    if (!description.contains(key))
      throw py::value_error(std::string("a description needs '") + key + "'");
  }
  Space space;
  space.name = py::str(description["stype"]);
  space.dtype = to_dtype(description["dtype"]);
  space.shape = to_vector<std::int64_t>(description["shape"]);
  if (space.name == "Discrete" && space.shape.size() == 1) {
    space.kind = Space::Kind::kDiscrete;
    space.counts = std::exchange(space.shape, {});
    space.starts = {0};
    space.dtype = DType::of<std::int64_t>();
  } else if (space.name == "Box") {
    const bool bytes = space.dtype == DType::of<std::uint8_t>();
    space.kind = Space::Kind::kBox;
    space.low = to_vector<double>(description.attr("get")("low", bytes ? 0 : -HUGE_VAL));
    space.high = to_vector<double>(description.attr("get")("high", bytes ? 255 : HUGE_VAL));
  } else {
    throw py::value_error(
        "a description's stype is 'Box', or 'Discrete' with the shape (n,), and not " +
        py::repr(description).cast<std::string>());
  }
  return space;
}

inline Space to_space(const py::handle& given) {
  if (py::isinstance<py::dict>(given)) return from_description(given.cast<py::dict>());
  const py::module_ spaces = py::module_::import("gymnasium.spaces");
  const auto is = [&](const char* name) { return py::isinstance(given, spaces.attr(name)); };
  using Kind = Space::Kind;
  Space space;
  space.name = py::str(py::type::of(given).attr("__name__"));
  if (is("Dict") || is("Tuple")) {
    space.kind = is("Dict") ? Kind::kDict : Kind::kTuple;
    for (const py::handle item : given) {
      space.keys.push_back(is("Dict") ? to_value(item) : Value(space.keys.size()));
      space.children.push_back(to_space(is("Dict") ? py::object(given[item]) : item));
    }
    return space;
  }
  space.kind = is("Box")             ? Kind::kBox
               : is("Discrete")      ? Kind::kDiscrete
               : is("MultiDiscrete") ? Kind::kMultiDiscrete
               : is("MultiBinary")   ? Kind::kMultiBinary
                                     : Kind::kOther;
  if (!space.has_fixed_size()) return space;
  space.dtype = to_dtype(given.attr("dtype"));
  space.shape = to_vector<std::int64_t>(given.attr("shape"));
  if (is("Box")) {
    space.low = to_vector<double>(given.attr("low"));
    space.high = to_vector<double>(given.attr("high"));
  } else if (!is("MultiBinary")) {
    space.counts = to_vector<std::int64_t>(given.attr(is("Discrete") ? "n" : "nvec"));
    space.starts = to_vector<std::int64_t>(given.attr("start"));
  }
  return space;
}

template <class T>
Array to_array(const py::object& given, const Shape& expected) {
  if (given.is_none()) throw py::type_error("expected an observation, but got None");
  const Contiguous<T> array(given);
  if (Shape(array.shape(), array.shape() + array.ndim()) != expected) {
    throw py::value_error(py::str("expected an observation of shape {}, but got {}")
                              .format(py::tuple(py::cast(expected)), array.attr("shape")));
  }
  return {DType::of<T>(), expected, std::as_bytes(std::span(array.data(), array.size()))};
}

// One observation, or with `rows` a batch. Any other shape is a ValueError.
inline agent::Observations to_observations(const std::vector<agent::Input>& inputs,
                                           const py::object& given,
                                           std::optional<std::int64_t> rows = {}) {
  agent::Observations leaves;
  for (const agent::Input& input : inputs) {
    py::object leaf = given;
    for (const Value& key : input.path) {
      const auto* index = std::get_if<std::int64_t>(&key.variant());
      leaf = leaf[index ? py::cast(*index) : py::cast(key.text())];
    }
    Shape expected = input.shape;
    if (rows) expected.insert(expected.begin(), *rows);
    leaves.emplace_back(
        py::isinstance<py::array_t<std::uint8_t>>(leaf) ? to_array<std::uint8_t>(leaf, expected)
        : py::isinstance<py::array_t<float>>(leaf)      ? to_array<float>(leaf, expected)
                                                        : to_array<double>(leaf, expected));
  }
  return leaves;
}

// From any nesting of arrays, lists and tuples.
inline Value to_mask(const py::object& given) {
  if (!py::isinstance<py::list>(given) && !py::isinstance<py::tuple>(given))
    return Array::of(to_vector<double>(given));
  Value::List parts;
  for (const py::handle part : given)
    parts.push_back(to_mask(py::reinterpret_borrow<py::object>(part)));
  return parts;
}

inline py::array to_numpy(const Array& array) {
  return {py::dtype(std::string(array.dtype().name())), array.shape(), array.bytes().data()};
}

// The action in the one row of `actions`: an int for a Discrete space.
inline py::object to_action(const Array& actions) {
  if (actions.shape().size() == 1 && actions.dtype().kind != 'f')
    return py::int_(static_cast<std::int64_t>(actions.at(0)));
  return to_numpy(actions.row(0));
}

}  // namespace nativerl
