// Arrays of any element type, with the values that break arithmetic.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "check/reference.hpp"

namespace tutti::test {

using Bytes = std::vector<std::byte>;

inline core::Scalar element_at(const Bytes& array, tutti_type type, std::size_t index) {
  core::Scalar element;
  std::memcpy(element.bytes.data(), &array[index * core::element_size(type)], core::element_size(type));
  return element;
}

inline void append(Bytes& array, tutti_type type, core::Scalar element) {
  array.insert(array.end(), element.bytes.begin(), element.bytes.begin() + core::kTypes[type].size);
}

// Mostly numbers of like size, whose sums round; also arbitrary bits, zeros, infinities and NaN.
inline Bytes random_elements(tutti_type type, std::size_t count, std::uint64_t seed) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kSpecial{
      0.0, -0.0, kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN(), 1e-40, -1e-310, 6e-8};
  std::mt19937_64 random(seed);
  Bytes array;
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint64_t kind = random() % 32;
    if (core::kTypes[type].integer || kind < 3)
      append(array, type, std::bit_cast<core::Scalar>(random()));
    else if (kind < 5)
      append(array, type, core::encode(type, kSpecial[random() % kSpecial.size()]));
    else
      append(array, type, core::encode(type, std::uniform_real_distribution(-4.0, 4.0)(random)));
  }
  return array;
}

inline Bytes reduce_by_reference(tutti_type type, core::Operator op, const std::vector<Bytes>& arrays,
                                 std::span<const core::Scalar> weights = {}, const core::Groups& hosts = {}) {
  Bytes result;
  std::vector<core::Scalar> operands(arrays.size());
  for (std::size_t index = 0; index < arrays.front().size() / core::element_size(type); ++index) {
    for (std::size_t source = 0; source < arrays.size(); ++source)
      operands[source] = element_at(arrays[source], type, index);
    append(result, type, core::reduce_reference(type, op, operands, weights, hosts));
  }
  return result;
}

template <class Visit>
void for_each_reduction(Visit visit) {
  for (std::size_t type = 0; type < core::kTypes.size(); ++type)
    for (std::size_t op = 0; op < core::kOperatorNames.size(); ++op)
      if (core::applies_to(static_cast<core::Operator>(op), static_cast<tutti_type>(type)))
        visit(static_cast<tutti_type>(type), static_cast<core::Operator>(op));
}

}  // namespace tutti::test
