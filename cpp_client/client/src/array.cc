#include "agentclient/array.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

namespace agentclient {
namespace {

static_assert(std::endian::native == std::endian::little, "frames are little-endian");

constexpr std::array<std::pair<std::string_view, DType>, 13> kDTypes = {{
    {"bool", {'b', 1}},
    {"int8", {'i', 1}},
    {"int16", {'i', 2}},
    {"int32", {'i', 4}},
    {"int64", {'i', 8}},
    {"uint8", {'u', 1}},
    {"uint16", {'u', 2}},
    {"uint32", {'u', 4}},
    {"uint64", {'u', 8}},
    {"float16", {'f', 2}},
    {"float32", {'f', 4}},
    {"float64", {'f', 8}},
    {"float128", {'f', 16}},
}};

// Calls `use` with a zero of the C++ type that holds one element.
template <class Use>
void with_element_type(DType dtype, Use use) {
  const auto try_each = [&](auto... zeros) {
    return ((DType::of<decltype(zeros)>() == dtype && (use(zeros), true)) || ...);
  };
  if (dtype.kind == 'b') return use(std::uint8_t{});
  if (!try_each(0.0F, 0.0, std::int64_t{}, std::uint8_t{}, std::int8_t{}, std::int16_t{},
                std::int32_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{}, 0.0L)) {
    throw std::invalid_argument("C++ has no type for " + std::string(dtype.name()));
  }
}

double from_float16(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const double fraction = bits & 1023;
  double size = exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24);
  if (exponent == 31) size = fraction != 0 ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

}  // namespace

DType DType::named(std::string_view name) {
  for (const auto& [known, dtype] : kDTypes) {
    if (known == name) return dtype;
  }
  throw std::invalid_argument("unknown dtype");
}

std::string_view DType::name() const {
  for (const auto& [known, dtype] : kDTypes) {
    if (dtype == *this) return known;
  }
  throw std::invalid_argument("unknown dtype");
}

std::size_t element_count(const Shape& shape) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  std::int64_t count = 1;
  for (const std::int64_t side : shape) {
    if (side < 0 || side > kMost || (count *= side) > kMost) {
      throw std::invalid_argument("a shape is negative or larger than any message");
    }
  }
  return static_cast<std::size_t>(count);
}

Array::Array(DType dtype, Shape shape)
    : dtype_(DType::named(dtype.name())),
      shape_(std::move(shape)),
      bytes_(element_count(shape_) * dtype.size) {}

Array::Array(DType dtype, Shape shape, std::span<const std::byte> bytes)
    : dtype_(DType::named(dtype.name())),
      shape_(std::move(shape)),
      bytes_(bytes.begin(), bytes.end()) {
  if (bytes.size() != element_count(shape_) * dtype.size) {
    throw std::invalid_argument("an array's bytes do not fit its shape");
  }
}

void Array::require(DType wanted) const {
  if (wanted != dtype_) {
    throw std::invalid_argument("the array holds " + std::string(dtype_.name()) + ", not " +
                                std::string(wanted.name()));
  }
}

double Array::at(std::size_t index) const {
  if (index >= size()) throw std::out_of_range("an index is past the array's end");
  const std::byte* element = &bytes_[index * dtype_.size];
  if (dtype_ == DType{'f', 2}) {
    return from_float16(static_cast<unsigned>(element[0]) | static_cast<unsigned>(element[1]) << 8);
  }
  double result = 0;
  with_element_type(dtype_, [&](auto value) {
    std::memcpy(&value, element, sizeof value);
    result = static_cast<double>(value);
  });
  return result;
}

void Array::set(std::size_t index, double value) {
  if (index >= size()) throw std::out_of_range("an index is past the array's end");
  with_element_type(dtype_, [&](auto zero) {
    const auto converted = static_cast<decltype(zero)>(value);
    std::memcpy(&bytes_[index * dtype_.size], &converted, sizeof converted);
  });
}

std::span<const std::byte> Array::row_bytes(std::size_t index) const {
  if (shape_.empty() || index >= static_cast<std::size_t>(shape_[0])) {
    throw std::out_of_range("the array has no such row");
  }
  const std::size_t length = bytes_.size() / static_cast<std::size_t>(shape_[0]);
  return bytes().subspan(index * length, length);
}

Array Array::row(std::size_t index) const {
  const auto data = row_bytes(index);
  return {dtype_, Shape(shape_.begin() + 1, shape_.end()), data};
}

}  // namespace agentclient
