#pragma once

#include <tutti/tutti.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "base/operator.hpp"
#include "base/type_list.hpp"

namespace tutti::core {

inline constexpr int kMaxRanks = TUTTI_MAX_RANKS;
inline constexpr int kMaxLocalRanks = TUTTI_MAX_LOCAL_RANKS;

struct TypeInfo {
  std::string_view name;
  // As nccl-tests spells it.
  std::string_view label;
  std::uint8_t size;
  // None in an integer. The rest, but for the sign, is the mantissa.
  std::uint8_t exponent_bits;
  bool has_infinity;
  bool integer = exponent_bits == 0;
};

#define TUTTI_TYPE_INFO(context, constant, name, label, Stored, ...) \
  {#name, label, sizeof(Stored), __VA_ARGS__},
#define TUTTI_CHECK_ORDER(types, constant, id, ...) static_assert((types)[constant].name == #id);
// Indexed by tutti_type.
inline constexpr auto kTypes = std::to_array<TypeInfo>({TUTTI_FOR_EACH_TYPE(TUTTI_TYPE_INFO, )});
TUTTI_FOR_EACH_TYPE(TUTTI_CHECK_ORDER, kTypes)

// A named type is 16 bits long. The highest is set, the lowest hold its base, and the rest stand for its
// name.
inline constexpr int kBaseTypeBits = 4;
inline constexpr unsigned kNamedType = 1U << 15;
static_assert(kTypes.size() <= 1U << kBaseTypeBits);

// Only such a type may index kTypes.
constexpr tutti_type base_of(tutti_type type) {
  return static_cast<tutti_type>(static_cast<unsigned>(type) % (1U << kBaseTypeBits));
}

constexpr bool is_known(tutti_type type) {
  const auto code = static_cast<unsigned>(type);
  return code < kTypes.size() ||
         (code / kNamedType == 1 && static_cast<unsigned>(base_of(type)) < kTypes.size());
}

constexpr bool is_signed(tutti_type type) { return kTypes[type].name.front() == 'i'; }

tutti_type named_type(std::string_view name, tutti_type base);
// Of any value, since it may come from another process.
std::string type_name(tutti_type type);
// Empty unless it is a named type whose name every process knows.
std::string_view common_name_of(tutti_type type);

inline std::size_t element_size(tutti_type type) {
  if (!is_known(type))
    fail(TUTTI_INVALID_ARGUMENT, "type {} is unknown; use a tutti_type constant", static_cast<int>(type));
  return kTypes[base_of(type)].size;
}

inline std::size_t bytes_of(std::size_t count, std::size_t unit) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, unit, &bytes) || bytes > kMaxBufferBytes)
    fail(TUTTI_INVALID_ARGUMENT,
         "a count or offset of {} reaches past 128 TiB; was a negative number passed?", count);
  return bytes;
}

static_assert(static_cast<int>(Operator::bit_xor) == TUTTI_XOR);

inline constexpr auto kOperatorNames = std::to_array<std::string_view>(
    {"sum", "prod", "min", "max", "avg", "and", "or", "xor", "premul_sum", "wrapping_avg"});

constexpr std::string_view name_of(Operator op) { return kOperatorNames[static_cast<std::size_t>(op)]; }

constexpr bool applies_to(Operator op, tutti_type type) {
  return op < Operator::bit_and || op == Operator::premul_sum || kTypes[type].integer;
}

constexpr bool is_constant(tutti_op op) {
  return static_cast<unsigned>(op) <= TUTTI_XOR || op == TUTTI_WRAPPING_AVG;
}

// Refuses all but the constants that apply to the type.
Operator operator_of(tutti_op constant, tutti_type type);

// The type in which kernels take the scalars of premul_sum. Narrow floats are multiplied and summed in fp32.
constexpr tutti_type weight_type(tutti_type type) {
  return kTypes[type].integer || type == TUTTI_F64 ? type : TUTTI_F32;
}

// How many times larger a partial result is than an element. An integer average keeps an ExactSum.
constexpr int widening_of(tutti_type type, Operator op) {
  const int size = kTypes[type].size;
  if (kTypes[type].integer) return op == Operator::avg ? std::max(4 / size, 2) : 1;
  return op == Operator::min || op == Operator::max ? 1 : kTypes[weight_type(type)].size / size;
}
static_assert(widening_of(TUTTI_U8, Operator::avg) == sizeof(ExactSum<std::uint8_t>));
static_assert(kMaxRanks <= INT32_MAX / UINT16_MAX);

// A four-byte sum of one-byte elements.
inline constexpr int kGreatestWidening = 4;

constexpr bool depends_on_order(tutti_type type, Operator op) {
  return !kTypes[type].integer && op != Operator::min && op != Operator::max;
}

}  // namespace tutti::core
