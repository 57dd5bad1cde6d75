// Workers' side messages straight into Gymnasium's batched infos, where they hold only numbers and
// arrays of numbers: the twin of `batch_infos` in agentclient/stepping/info_batching.py.
#pragma once

#include <cmath>
#include <string>

#include "table_batcher.h"

namespace envserver::core {

class InfoBatcher {
 public:
  static constexpr std::size_t kArguments = 1;  // Each worker's number of rows.

  explicit InfoBatcher(const Items& given) {
    for (PyObject* count : Items(given[0])) total_ += counts_.emplace_back(to_size(count));
    require(total_ && std::count(counts_.begin(), counts_.end(), 0) == 0,
            "workers with a row or more each");
  }

  Object batch(PyObject* given) try {
    const Items sides(given);
    decline_unless(sides.size() == counts_.size());
    if (last_form_ && last_form_->knows(sides)) return last_form_->batch(sides);
    if (sides.size() == 1) {
      if (Packed side(to_bytes(sides[0])); side.skip(kNativeStart)) return read_native(side);
    }
    columns_.clear(), tables_.clear();
    for (std::size_t i = 0, row = 0; i < sides.size(); row += counts_[i++])
      read_side(Packed(to_bytes(sides[i])), row, counts_[i]);
    Object infos(PyDict_New());
    for (const Column& column : columns_) add(infos, column);
    if (are_all_tables_of_one_form()) last_form_.emplace(sides, tables_, infos);
    return infos;
  } catch (const Declined&) {
    return none();
  }

 private:
  static constexpr std::size_t kMostKeys = 256, kMostAxes = 8;
  static constexpr std::string_view kArrayStart{"\x94\xC7\x00\x02", 4};
  static constexpr std::string_view kScalarStart{"\x93\xC7\x00\x03", 4};
  static constexpr std::string_view kNativeStart{
      "\x81\xAD"
      "batched_infos"};

  struct Cell {
    std::size_t row;
    Number number;
    std::string_view data;   // Empty for a Python number, which is not packed as it lies in memory.
    std::uint64_t bits = 0;  // That number.

    const char* bytes() const {
      return data.empty() ? reinterpret_cast<const char*>(&bits) : data.data();
    }
  };
  struct Column {
    std::string_view key;
    std::vector<npy_intp> shape;  // Of one value.
    std::vector<Cell> cells;
  };

  // By the same tags as `kNumberByTag`.
  static constexpr std::string_view kNameByTag[] = {
      "", "|b1", "<i8", "<f8", "", "|i1", "<i2", "<i4", "", "|u1", "<u2", "<u4", "<u8", "<f4"};

  bool are_all_tables_of_one_form() const {
    const auto is_alike = [&](const Table& table) { return table.has_form_of(tables_[0]); };
    return tables_.size() == counts_.size() &&
           std::all_of(tables_.begin(), tables_.end(), is_alike);
  }

  // A native vector has batched its infos itself.
  static Object read_native(Packed side) {
    Object infos(PyDict_New());
    for (std::size_t left = side.map(); left > 0; --left) {
      const std::string_view key = side.text();
      decline_unless(side.skip(kArrayStart));
      const Number number = named(side.text());
      std::vector<npy_intp> shape = read_shape(side);
      const std::string_view data = read_data(side, number, shape);
      const Object array(
          PyArray_SimpleNew(static_cast<int>(shape.size()), shape.data(), number.type));
      std::memcpy(PyArray_DATA(as_array(array)), data.data(), data.size());
      set(infos, key, array);
    }
    decline_unless(side.empty());
    return infos;
  }

  void read_side(Packed side, std::size_t first, std::size_t count) {
    if (side.empty()) return;
    decline_unless(side.map() == 1);
    if (const std::string_view name = side.text(); name == "table") {
      add_cells(tables_.emplace_back(side, count), first, count);
    } else {
      decline_unless(name == "infos" && side.list() == count);
      for (std::size_t row = first; row < first + count; ++row) {
        for (std::size_t left = side.map(); left > 0; --left) read_entry(side, row);
      }
    }
    decline_unless(side.empty());
  }

  void add_cells(const Table& table, std::size_t first, std::size_t count) {
    for (std::size_t key = 0, offset = 0; key < table.keys.size(); ++key) {
      const Number number = table.number(key);
      std::vector<Cell>& cells = column(table.keys[key], {}, first).cells;
      for (std::size_t row = 0; row < count; ++row) {
        const std::string_view data = table.data.substr(row * table.width + offset, number.size);
        cells.push_back({first + row, number, data});
      }
      offset += number.size;
    }
  }

  void read_entry(Packed& side, std::size_t row) {
    const std::string_view key = side.text();
    Cell cell{row, kNumberByTag[2], {}};
    std::vector<npy_intp> shape;
    if (const bool is_array = side.skip(kArrayStart); is_array || side.skip(kScalarStart)) {
      cell.number = named(side.text());
      decline_unless(is_array || cell.number.type != NPY_BOOL);
      if (is_array) shape = read_shape(side);
      cell.data = read_data(side, cell.number, shape);
    } else if (side.skip("\xCB")) {
      cell.number = kNumberByTag[3], cell.bits = side.big_endian(8);
    } else if (const bool is_true = side.skip("\xC3"); is_true || side.skip("\xC2")) {
      cell.number = kNumberByTag[1], cell.bits = is_true;
    } else {
      cell.bits = side.integer();
    }
    column(key, std::move(shape), row).cells.push_back(cell);
  }

  static std::vector<npy_intp> read_shape(Packed& side) {
    const std::size_t axes = side.list();
    decline_unless(axes > 0 && axes <= kMostAxes);
    std::vector<npy_intp> shape(axes);
    for (npy_intp& length : shape) length = side.integer();
    return shape;
  }

  static std::string_view read_data(Packed& side, Number number,
                                    const std::vector<npy_intp>& shape) {
    std::size_t size = number.size;
    for (const npy_intp length : shape)
      decline_unless(length > 0 && !__builtin_mul_overflow(size, length, &size));
    const std::string_view data = side.bytes();
    decline_unless(data.size() == size);
    return data;
  }

  static Number named(std::string_view dtype) {
    const auto* found = std::find(std::begin(kNameByTag), std::end(kNameByTag), dtype);
    decline_unless(!dtype.empty() && found != std::end(kNameByTag));
    return kNumberByTag[found - kNameByTag];
  }

  // The column for a value of `row`. Rows come in order, so one that is there repeats its key.
  Column& column(std::string_view key, std::vector<npy_intp> shape, std::size_t row) {
    for (Column& each : columns_) {
      if (each.key != key) continue;
      decline_unless(each.shape == shape && each.cells.back().row < row);
      return each;
    }
    // Gymnasium gives "final_obs" and the names of masks a meaning of their own.
    decline_unless(key != "final_obs" && key.substr(0, 1) != "_" && columns_.size() < kMostKeys);
    return columns_.emplace_back(Column{key, std::move(shape), {}});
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

  void add(PyObject* infos, const Column& column) const {
    std::vector<npy_intp> shape{static_cast<npy_intp>(total_)};
    shape.insert(shape.end(), column.shape.begin(), column.shape.end());
    const int type = common_type(column);
    const Object values(PyArray_ZEROS(static_cast<int>(shape.size()), shape.data(), type, 0));
    const Object mask(PyArray_ZEROS(1, shape.data(), NPY_BOOL, 0));
    const Slot rows(values);
    for (const Cell& cell : column.cells) {
      PyArray_BYTES(as_array(mask))[cell.row] = 1;
      if (char* into = rows.row(cell.row); cell.number.type == type) {
        std::memcpy(into, cell.bytes(), cell.data.empty() ? cell.number.size : cell.data.size());
      } else if (type == NPY_FLOAT64) {
        store(into, as_double(cell));
      } else {
        store(into, static_cast<std::int64_t>(as_double(cell)));
      }
    }
    set(infos, column.key, values);
    set(infos, '_' + std::string(column.key), mask);
  }

  static void set(PyObject* infos, std::string_view key, PyObject* value) {
    PyObject* name = PyUnicode_FromStringAndSize(key.data(), static_cast<Py_ssize_t>(key.size()));
    if (!name) PyErr_Clear(), throw Declined();
    if (PyDict_SetItem(infos, Object(name), value) < 0) throw PythonError();
  }

  std::vector<std::size_t> counts_;
  std::size_t total_ = 0;
  std::vector<Column> columns_;  // These two point into the sides of one call.
  std::vector<Table> tables_;
  std::optional<TableBatcher> last_form_;
};

}  // namespace envserver::core
