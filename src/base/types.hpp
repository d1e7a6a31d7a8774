#pragma once

#include <tutti/tutti.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "base/operator.hpp"

namespace tutti::core {

inline constexpr int kMaxRanks = TUTTI_MAX_RANKS;
inline constexpr int kMaxLocalRanks = TUTTI_MAX_LOCAL_RANKS;

struct TypeInfo {
  std::string_view name;
  // As nccl-tests spells it.
  std::string_view label;
  std::uint8_t size;
  // None in an integer. The rest, but for the sign, is the mantissa.
  std::uint8_t exponent_bits = 0;
  bool has_infinity = true;
  bool integer = exponent_bits == 0;
};

// Indexed by tutti_type.
inline constexpr auto kTypes = std::to_array<TypeInfo>({
    {"i8", "int8", 1},
    {"u8", "uint8", 1},
    {"i16", "int16", 2},
    {"u16", "uint16", 2},
    {"i32", "int32", 4},
    {"u32", "uint32", 4},
    {"i64", "int64", 8},
    {"u64", "uint64", 8},
    {"f16", "half", 2, 5},
    {"bf16", "bfloat16", 2, 8},
    {"f32", "float", 4, 8},
    {"f64", "double", 8, 11},
    {"f8e4m3", "f8e4m3", 1, 4, false},
    {"f8e5m2", "f8e5m2", 1, 5},
});
static_assert(kTypes.size() == TUTTI_F8_E5M2 + 1);

constexpr bool is_known(tutti_type type) { return static_cast<std::size_t>(type) < kTypes.size(); }

inline std::size_t element_size(tutti_type type) {
  if (!is_known(type))
    fail(TUTTI_INVALID_ARGUMENT, "type {} is unknown; use a tutti_type constant", static_cast<int>(type));
  return kTypes[type].size;
}

inline std::size_t bytes_of(std::size_t count, std::size_t unit) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, unit, &bytes) || bytes > kMaxBufferBytes)
    fail(TUTTI_INVALID_ARGUMENT,
         "a count or offset of {} reaches past 128 TiB; was a negative number passed?", count);
  return bytes;
}

static_assert(static_cast<int>(Operator::bit_xor) == TUTTI_XOR);

inline constexpr auto kOperatorNames =
    std::to_array<std::string_view>({"sum", "prod", "min", "max", "avg", "and", "or", "xor", "premul_sum"});

constexpr std::string_view name_of(Operator op) { return kOperatorNames[static_cast<std::size_t>(op)]; }

constexpr bool applies_to(Operator op, tutti_type type) {
  return op < Operator::bit_and || op > Operator::bit_xor || kTypes[type].integer;
}

// How many times larger a partial result is than an element. Narrow floats accumulate in fp32.
constexpr int widening_of(tutti_type type, Operator op) {
  const bool exact = kTypes[type].integer || op == Operator::min || op == Operator::max;
  return exact || kTypes[type].size >= sizeof(float) ? 1
                                                     : static_cast<int>(sizeof(float)) / kTypes[type].size;
}

// An fp32 sum of one-byte elements.
inline constexpr int kGreatestWidening = 4;

constexpr bool depends_on_order(tutti_type type, Operator op) {
  return !kTypes[type].integer && op != Operator::min && op != Operator::max;
}

}  // namespace tutti::core
