// Workers' side messages into Gymnasium's batched infos, where they hold only numbers, arrays of
// numbers, text and dicts of these: the twin of `batch_infos` in
// agentclient/stepping/info_batching.py.
#pragma once

#include <cmath>

#include "slot.h"

namespace envserver::core {

class InfoBatcher {
 public:
  // `unpack` reads a side message, and leaves each marker as a tuple of its code and data.
  explicit InfoBatcher(PyObject* unpack) : unpack_(Object::borrow(unpack)) {}

  // Given the arrivals of agentclient/stepping/results.py. None if they hold anything else.
  Object batch(const Items& arrived) try {
    std::vector<Object> unpacked;  // The columns point into these.
    columns_.clear(), total_ = 0;
    for (PyObject* arrival : arrived) {
      const std::size_t count = PyObject_Length(Items(arrival)[1]);
      if (PyObject* packed = Items(arrival)[2]; !to_bytes(packed).empty()) {
        read_side(unpacked.emplace_back(PyObject_CallOneArg(unpack_, packed)), count);
      }
      total_ += static_cast<npy_intp>(count);
    }
    return to_dict(columns_);
  } catch (const Declined&) {
    return none();
  }

 private:
  struct Declined {};  // Python then reads the message, or says why it cannot.
  struct Number {
    std::string_view name;  // Empty for np.bool_, which Gymnasium batches as objects.
    int type;
    std::size_t size;
  };
  struct Cell {
    std::size_t row;
    Number number;
    std::string_view data;   // Empty for a Python number.
    std::uint64_t bits = 0;  // That number.
    PyObject* text = nullptr;

    const char* bytes() const {
      return data.empty() ? reinterpret_cast<const char*>(&bits) : data.data();
    }
  };
  enum class Kind { kNumber, kText, kDict };
  struct Column {
    PyObject* key;
    Kind kind;
    std::vector<npy_intp> shape;  // Of one value.
    std::vector<Cell> cells;
    std::vector<Column> inner;  // Of dicts.
  };
  using Columns = std::vector<Column>;

  static constexpr std::size_t kMostKeys = 256, kMostAxes = 8, kMostDepth = 8;
  static constexpr long kArrayMarker = 2, kScalarMarker = 3;
  // By the tags of envserver/wire/frames/codecs.py.
  static constexpr Number kNumbers[] = {{"", 0, 0},
                                        {"|b1", NPY_BOOL, 1},
                                        {"<i8", NPY_INT64, 8},
                                        {"<f8", NPY_DOUBLE, 8},
                                        {"", 0, 0},
                                        {"|i1", NPY_INT8, 1},
                                        {"<i2", NPY_INT16, 2},
                                        {"<i4", NPY_INT32, 4},
                                        {"<i8", NPY_INT64, 8},
                                        {"|u1", NPY_UINT8, 1},
                                        {"<u2", NPY_UINT16, 2},
                                        {"<u4", NPY_UINT32, 4},
                                        {"<u8", NPY_UINT64, 8},
                                        {"<f4", NPY_FLOAT32, 4},
                                        {"<f8", NPY_DOUBLE, 8}};

  static void decline_unless(bool condition) {
    if (!condition) throw Declined();
  }
  static Items list(PyObject* value) {
    return decline_unless(PyList_CheckExact(value)), Items(value);
  }
  static std::string_view raw(PyObject* value) {
    return decline_unless(PyBytes_CheckExact(value)), to_bytes(value);
  }
  static std::string_view text(PyObject* value) {
    decline_unless(PyUnicode_CheckExact(value));
    Py_ssize_t size = 0;
    const char* data = PyUnicode_AsUTF8AndSize(value, &size);
    if (!data) throw PythonError();
    return {data, static_cast<std::size_t>(size)};
  }
  template <class Use>
  static void for_each_entry(PyObject* map, Use use) {
    decline_unless(PyDict_CheckExact(map));
    PyObject *key = nullptr, *value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(map, &at, &key, &value);) use(key, value);
  }

  void read_side(PyObject* side, std::size_t count) {
    for_each_entry(side, [&](PyObject* name, PyObject* entry) {
      if (text(name) == "table") return read_table(list(entry), count);
      decline_unless(text(name) == "infos" && list(entry).size() == count);
      std::size_t row = total_;
      for (PyObject* info : Items(entry)) read_dict(columns_, row++, info, 0);
    });
  }

  void read_table(const Items& table, std::size_t count) {
    decline_unless(table.size() == 3);
    const Items keys = list(table[0]);
    const std::string_view tags = raw(table[1]), data = raw(table[2]);
    std::size_t width = 0, offset = 0;
    for (const std::uint8_t tag : tags) {
      decline_unless(tag < std::size(kNumbers) && kNumbers[tag].size);
      width += kNumbers[tag].size;
    }
    decline_unless(width && count && keys.size() == tags.size() && data.size() == count * width);
    for (std::size_t key = 0; key < keys.size(); ++key) {
      const Number number = kNumbers[static_cast<std::uint8_t>(tags[key])];
      std::vector<Cell>& cells = column(columns_, keys[key], Kind::kNumber, {}, total_).cells;
      for (std::size_t row = 0; row < count; ++row)
        cells.push_back(
            {std::size_t(total_) + row, number, data.substr(row * width + offset, number.size)});
      offset += number.size;
    }
  }

  static void read_dict(Columns& columns, std::size_t row, PyObject* dict, std::size_t depth) {
    decline_unless(depth < kMostDepth);
    for_each_entry(dict, [&](PyObject* key, PyObject* value) {
      if (PyDict_CheckExact(value)) {
        Column& found = column(columns, key, Kind::kDict, {}, row);
        found.cells.push_back({row, {}, {}});
        read_dict(found.inner, row, value, depth + 1);
      } else if (PyUnicode_CheckExact(value)) {
        column(columns, key, Kind::kText, {}, row).cells.push_back({row, {}, {}, 0, value});
      } else {
        read_number(columns, row, key, value);
      }
    });
  }

  static void read_number(Columns& columns, std::size_t row, PyObject* key, PyObject* value) {
    Cell cell{row, kNumbers[2], {}};
    auto* bits = reinterpret_cast<char*>(&cell.bits);
    std::vector<npy_intp> shape;
    if (PyBool_Check(value)) {
      cell.number = kNumbers[1], cell.bits = value == Py_True;
    } else if (PyFloat_CheckExact(value)) {
      cell.number = kNumbers[3], store(bits, PyFloat_AS_DOUBLE(value));
    } else if (PyLong_CheckExact(value)) {
      decline_unless(store_int(bits, value));
    } else {
      shape = read_numpy(list(value), cell);
    }
    column(columns, key, Kind::kNumber, std::move(shape), row).cells.push_back(cell);
  }

  // An array or a scalar, as envserver/wire/encoding/markers.py packs it. Returns its shape.
  static std::vector<npy_intp> read_numpy(const Items& parts, Cell& cell) {
    const bool is_array = parts.size() == 4;
    decline_unless((is_array || parts.size() == 3) && PyTuple_CheckExact(parts[0]));
    const Items marker(parts[0]);
    decline_unless(marker.size() == 2 && raw(marker[1]).empty() &&
                   to_double(marker[0]) == (is_array ? kArrayMarker : kScalarMarker));
    const auto is_named = [name = text(parts[1])](Number each) { return each.name == name; };
    const Number* found = std::find_if(std::begin(kNumbers), std::end(kNumbers), is_named);
    decline_unless(found != std::end(kNumbers) && found->size);
    std::vector<npy_intp> shape;
    std::size_t size = found->size;
    for (PyObject* length : is_array ? list(parts[2]) : Items()) {
      decline_unless(PyLong_CheckExact(length) &&
                     store_int(reinterpret_cast<char*>(&shape.emplace_back()), length) &&
                     shape.back() > 0 && !__builtin_mul_overflow(size, shape.back(), &size));
    }
    decline_unless(is_array ? !shape.empty() && shape.size() <= kMostAxes
                            : found->type != NPY_BOOL);
    cell.number = *found, cell.data = raw(parts[parts.size() - 1]);
    decline_unless(cell.data.size() == size);
    return shape;
  }

  // The column for a value of `row`. Rows come in order, so one that is there repeats its key.
  static Column& column(Columns& columns, PyObject* key, Kind kind, std::vector<npy_intp> shape,
                        std::size_t row) {
    const std::string_view name = text(key);
    for (Column& each : columns) {
      if (each.key != key && text(each.key) != name) continue;
      decline_unless(each.kind == kind && each.shape == shape && each.cells.back().row < row);
      return each;
    }
    // Gymnasium gives "final_obs" and the names of masks a meaning of their own.
    decline_unless(name != "final_obs" && name.substr(0, 1) != "_" && columns.size() < kMostKeys);
    return columns.emplace_back(Column{key, kind, std::move(shape), {}, {}});
  }

  // Where ints and floats mix, the first value's type unless that would lose a later one.
  static int common_type(const Column& column) {
    int type = column.cells[0].number.type;
    const auto is_alike = [type](const Cell& cell) { return cell.number.type == type; };
    if (std::all_of(column.cells.begin(), column.cells.end(), is_alike)) return type;
    decline_unless(column.shape.empty());
    for (const Cell& cell : column.cells) {
      const double value = as_double(cell);
      decline_unless(std::abs(value) < 0x1p53);
      if (value != std::trunc(value)) type = NPY_FLOAT64;
    }
    return type;
  }

  static double as_double(const Cell& cell) {
    if (cell.number.type == NPY_FLOAT64) return load<double>(cell.bytes());
    decline_unless(cell.number.type == NPY_INT64);
    return static_cast<double>(load<std::int64_t>(cell.bytes()));
  }

  Object to_dict(const Columns& columns) const {
    Object dict(PyDict_New());
    for (const Column& column : columns) {
      const Object mask(PyArray_ZEROS(1, &total_, NPY_BOOL, 0));
      for (const Cell& cell : column.cells) PyArray_BYTES(as_array(mask))[cell.row] = 1;
      set_item(dict, column.key,
               column.kind == Kind::kDict   ? to_dict(column.inner)
               : column.kind == Kind::kText ? to_objects(column)
                                            : to_numbers(column));
      set_item(dict, Object(PyUnicode_Concat(underscore_, column.key)), mask);
    }
    return dict;
  }

  Object to_objects(const Column& column) const {
    Object values(PyArray_EMPTY(1, &total_, NPY_OBJECT, 0));  // It holds None.
    for (const Cell& cell : column.cells) {
      auto* into = static_cast<char*>(PyArray_GETPTR1(as_array(values), cell.row));
      if (PyArray_SETITEM(as_array(values), into, cell.text) < 0) throw PythonError();
    }
    return values;
  }

  Object to_numbers(const Column& column) const {
    std::vector<npy_intp> shape{total_};
    shape.insert(shape.end(), column.shape.begin(), column.shape.end());
    const int type = common_type(column);
    Object values(PyArray_ZEROS(static_cast<int>(shape.size()), shape.data(), type, 0));
    const Slot rows(values);
    for (const Cell& cell : column.cells) {
      if (char* into = rows.row(cell.row); cell.number.type == type) {
        std::memcpy(into, cell.bytes(), cell.data.empty() ? cell.number.size : cell.data.size());
      } else if (type == NPY_FLOAT64) {
        store(into, as_double(cell));
      } else {
        store(into, static_cast<std::int64_t>(as_double(cell)));
      }
    }
    return values;
  }

  Object unpack_, underscore_{PyUnicode_FromString("_")};
  npy_intp total_ = 0;  // Of the rows that have been read.
  Columns columns_;
};

}  // namespace envserver::core
