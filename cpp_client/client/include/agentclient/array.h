// A dtype, a shape and the bytes of a row-major array.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace agentclient {

struct DType {
  char kind = 'f';  // As in NumPy: 'b' (bool), 'i', 'u' or 'f'.
  std::size_t size = 4;

  template <class T>
  static constexpr DType of() {
    static_assert(std::is_arithmetic_v<T>);
    if (std::is_same_v<T, bool>) return {'b', 1};
    return {std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
  }
  // From NumPy's name, such as "float32". Throws std::invalid_argument for any other.
  static DType named(std::string_view name);
  std::string_view name() const;
  bool operator==(const DType&) const = default;
};

using Shape = std::vector<std::int64_t>;

// The number of elements. Throws std::invalid_argument if it is negative or past 2^31.
std::size_t element_count(const Shape& shape);

class Array {
 public:
  // Zeros, or a copy of `bytes`. Throws std::invalid_argument if they do not fit the shape.
  Array(DType dtype, Shape shape);
  Array(DType dtype, Shape shape, std::span<const std::byte> bytes);

  // One-dimensional, unless a shape is given.
  template <class T>
  static Array of(const std::vector<T>& values, const Shape& shape = {}) {
    const auto length = static_cast<std::int64_t>(values.size());
    return {DType::of<T>(), shape.empty() ? Shape{length} : shape,
            std::as_bytes(std::span(values))};
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::size_t size() const { return bytes_.size() / dtype_.size; }
  std::span<const std::byte> bytes() const { return bytes_; }
  std::span<std::byte> bytes() { return bytes_; }

  // The elements. Throws std::invalid_argument unless T is their very type.
  template <class T>
  std::span<const T> as() const {
    static_assert(!std::is_same_v<T, bool>, "read bools with at()");
    require(DType::of<T>());
    return {reinterpret_cast<const T*>(bytes_.data()), size()};
  }
  // One element of any dtype, by its flat index. `set` needs a value that the dtype can hold.
  double at(std::size_t index) const;
  void set(std::size_t index, double value);

  // Along the first axis. These throw std::out_of_range.
  Array row(std::size_t index) const;
  std::span<const std::byte> row_bytes(std::size_t index) const;

  bool operator==(const Array&) const = default;

 private:
  void require(DType wanted) const;

  DType dtype_;
  Shape shape_;
  std::vector<std::byte> bytes_;
};

}  // namespace agentclient
