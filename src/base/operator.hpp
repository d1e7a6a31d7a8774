// Apart from the other types, since GPU kernels include it too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tutti::core {

// The built-in tutti_op values, then the kind behind every handle from tutti_op_create_premul_sum.
enum class Operator : std::uint8_t { sum, prod, min, max, avg, bit_and, bit_or, bit_xor, premul_sum };

// One element of any type, in the first bytes.
struct Scalar {
  alignas(8) std::array<std::byte, 8> bytes{};
};

}  // namespace tutti::core
