// Apart from the other types, since GPU kernels include it too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tutti::core {

// As far as bit_xor these have the values of tutti_op. premul_sum is the kind behind every created handle.
enum class Operator : std::uint8_t {
  sum,
  prod,
  min,
  max,
  avg,
  bit_and,
  bit_or,
  bit_xor,
  premul_sum,
  wrapping_avg,
};

__extension__ using Int128 = __int128;

// Holds the sum of an integer from each rank, whether or not they are signed.
template <class Integer>
using ExactSum = std::conditional_t<sizeof(Integer) <= 2, std::int32_t,
                                    std::conditional_t<sizeof(Integer) == 4, std::int64_t, Int128>>;

// One element of any type, in the first bytes.
struct Scalar {
  alignas(8) std::array<std::byte, 8> bytes{};
};

}  // namespace tutti::core
