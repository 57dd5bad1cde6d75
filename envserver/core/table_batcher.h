// Batches side messages that hold nothing but tables of one known form: the twin of `batcher` in
// envserver/wire/encoding/info_table.py.
//
// After a long step the client's caches are cold, and it pays for each line of code that it runs.
// This parses nothing and makes no key, so it runs few.
#pragma once

#include <string>

#include "packed.h"
#include "slot.h"

namespace envserver::core {

struct Number {
  int type;
  std::size_t size;
};

// By the tags of envserver/wire/frames/codecs.py. Gymnasium batches `np.bool_` as objects.
inline constexpr Number kNumberByTag[] = {{},
                                          {NPY_BOOL, 1},
                                          {NPY_INT64, 8},
                                          {NPY_FLOAT64, 8},
                                          {},
                                          {NPY_INT8, 1},
                                          {NPY_INT16, 2},
                                          {NPY_INT32, 4},
                                          {NPY_INT64, 8},
                                          {NPY_UINT8, 1},
                                          {NPY_UINT16, 2},
                                          {NPY_UINT32, 4},
                                          {NPY_UINT64, 8},
                                          {NPY_FLOAT32, 4},
                                          {NPY_FLOAT64, 8}};

// The table that comes next in a side message.
struct Table {
  Table(Packed& side, std::size_t rows) {
    decline_unless(side.list() == 3);
    for (std::size_t left = side.list(); left > 0; --left) keys.push_back(side.text());
    tags = side.bytes(), data = side.bytes();
    for (const std::uint8_t tag : tags) {
      decline_unless(tag < std::size(kNumberByTag) && kNumberByTag[tag].size);
      width += kNumberByTag[tag].size;
    }
    decline_unless(width && keys.size() == tags.size() && data.size() == rows * width);
  }

  Number number(std::size_t key) const {
    return kNumberByTag[static_cast<std::uint8_t>(tags[key])];
  }
  bool has_form_of(const Table& other) const { return keys == other.keys && tags == other.tags; }

  std::vector<std::string_view> keys;
  std::string_view tags, data;
  std::size_t width = 0;
};

class TableBatcher {
 public:
  // From an example: sides that are `tables` of one form, and the `infos` that they make.
  TableBatcher(const Items& sides, const std::vector<Table>& tables, PyObject* infos)
      : width_(tables[0].width), names_(PyDict_Keys(infos)) {
    for (std::size_t i = 0; i < sides.size(); ++i) {
      const std::string_view side = to_bytes(sides[i]), data = tables[i].data;
      sides_.push_back({std::string(side.substr(0, side.size() - data.size())), side.size()});
      rows_ += static_cast<npy_intp>(data.size() / width_);
    }
    for (std::size_t key = 0; key < tables[0].keys.size(); ++key)
      numbers_.push_back(tables[0].number(key));
  }

  bool knows(const Items& sides) const {
    return std::equal(sides.begin(), sides.end(), sides_.begin(), sides_.end(),
                      [](PyObject* packed, const Side& known) {
                        const std::string_view side = to_bytes(packed);
                        return side.size() == known.size && Packed(side).skip(known.prefix);
                      });
  }

  Object batch(const Items& sides) const {
    Object infos(PyDict_New());
    PyObject** name = Items(names_).begin();
    std::size_t offset = 0;
    for (const Number number : numbers_) {
      char* into = add_array(infos, *name++, number.type);
      for (std::size_t i = 0; i < sides_.size(); ++i) {
        const char* side = PyBytes_AS_STRING(sides[i]);
        for (auto at = sides_[i].prefix.size() + offset; at < sides_[i].size; at += width_)
          into = std::copy_n(side + at, number.size, into);
      }
      std::fill_n(add_array(infos, *name++, NPY_BOOL), rows_, 1);
      offset += number.size;
    }
    return infos;
  }

 private:
  struct Side {
    std::string prefix;  // All but the table's data.
    std::size_t size;
  };

  char* add_array(PyObject* infos, PyObject* name, int type) const {
    const Object array(PyArray_SimpleNew(1, &rows_, type));
    if (PyDict_SetItem(infos, name, array) < 0) throw PythonError();
    return PyArray_BYTES(as_array(array));
  }

  std::size_t width_;
  Object names_;  // Each key, and then its mask's.
  std::vector<Side> sides_;
  std::vector<Number> numbers_;
  npy_intp rows_ = 0;
};

}  // namespace envserver::core
