#include "arithmetic.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

namespace differential {
namespace {

__extension__ using Wide = __int128;

struct Format {
  std::string_view name;
  int bits;
  // Both are 0 for an integer.
  int fraction_bits = 0;
  Bits nan = 0;

  Bits sign() const { return Bits{1} << (bits - 1); }
  Bits mask() const { return sign() | (sign() - 1); }
  int bias() const { return (1 << (bits - fraction_bits - 2)) - 1; }
  bool saturates() const { return name == "e4m3"; }
  // Infinity, unless it saturates.
  Bits largest() const { return saturates() ? 0x7e : (sign() - 1) >> fraction_bits << fraction_bits; }
};

constexpr std::array<Format, kTypeCount> kFormats{{
    {"i8", 8},
    {"u8", 8},
    {"i16", 16},
    {"u16", 16},
    {"i32", 32},
    {"u32", 32},
    {"i64", 64},
    {"u64", 64},
    {"f16", 16, 10, 0x7e00},
    {"bf16", 16, 7, 0x7fc0},
    {"f32", 32, 23, 0x7fc00000},
    {"f64", 64, 52, 0x7ff8000000000000},
    {"e4m3", 8, 3, 0x7f},
    {"e5m2", 8, 2, 0x7e},
}};

Wide integer_in(const Format& format, Bits bits) {
  const bool is_negative = format.name.front() == 'i' && (bits & format.sign()) != 0;
  return is_negative ? Wide{bits} - (Wide{1} << format.bits) : Wide{bits};
}

double real_in(const Format& format, Bits bits) {
  const Bits magnitude = bits & ~format.sign();
  if (magnitude > format.largest()) return std::numeric_limits<double>::quiet_NaN();
  const auto exponent = static_cast<int>(magnitude >> format.fraction_bits);
  const Bits hidden_one = Bits{1} << format.fraction_bits;
  const Bits digits = magnitude % hidden_one + (exponent == 0 ? 0 : hidden_one);
  const double value = magnitude == format.largest() && !format.saturates()
                           ? std::numeric_limits<double>::infinity()
                           : std::scalbn(static_cast<double>(digits),
                                         std::max(exponent, 1) - format.bias() - format.fraction_bits);
  return magnitude == bits ? value : -value;
}

// The codes of a format ascend with its values, so a search finds the two neighbours.
Bits nearest(const Format& format, double value) {
  if (std::isnan(value)) return format.nan;
  if (format.bits == 64) return std::bit_cast<Bits>(value);
  if (format.bits == 32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  // Rounding treats infinity as the next power of two.
  const auto value_of = [&](Bits code) {
    return std::isinf(real_in(format, code)) ? std::exp2(format.bias() + 1) : real_in(format, code);
  };
  const double magnitude = std::abs(value);
  Bits below = 0;
  Bits above = format.largest();
  while (above - below > 1) {
    const Bits middle = (below + above) / 2;
    (real_in(format, middle) <= magnitude ? below : above) = middle;
  }
  const double tie = (value_of(below) + value_of(above)) / 2;
  const bool rounds_down = magnitude < tie || (magnitude == tie && below % 2 == 0);
  return (rounds_down ? below : above) | (std::signbit(value) ? format.sign() : 0);
}

Wide combine_integers(tutti_op op, Wide left, Wide right) {
  switch (op) {
    case TUTTI_PROD: return static_cast<Bits>(left) * static_cast<Bits>(right);
    case TUTTI_MIN: return std::min(left, right);
    case TUTTI_MAX: return std::max(left, right);
    case TUTTI_AND: return left & right;
    case TUTTI_OR: return left | right;
    case TUTTI_XOR: return left ^ right;
    default: return left + right;
  }
}

Bits reduce_integers(const Format& format, tutti_op op, std::span<const Bits> operands,
                     std::span<const Bits> factors) {
  const auto operand = [&](std::size_t rank) {
    return factors.empty() ? integer_in(format, operands[rank]) : Wide{operands[rank] * factors[rank]};
  };
  Wide total = operand(0);
  for (std::size_t rank = 1; rank < operands.size(); ++rank)
    total = combine_integers(op, total, operand(rank));
  return static_cast<Bits>(op == TUTTI_AVG ? total / std::ssize(operands) : total) & format.mask();
}

template <class Real>
Real combine_reals(tutti_op op, Real left, Real right) {
  if (op == TUTTI_PROD) return left * right;
  if (op == TUTTI_SUM || op == TUTTI_AVG || std::isunordered(left, right)) return left + right;
  const auto order = [](Real value) { return std::pair(value, !std::signbit(value)); };
  return op == TUTTI_MIN ? std::ranges::min(left, right, {}, order)
                         : std::ranges::max(left, right, {}, order);
}

// Combining neighbours, level by level, splits n operands at the largest power of two below n.
template <class Real>
Real combine_in_pairs(tutti_op op, std::span<Real> values) {
  for (std::size_t distance = 1; distance < values.size(); distance *= 2)
    for (std::size_t left = 0; left + distance < values.size(); left += 2 * distance)
      values[left] = combine_reals(op, values[left], values[left + distance]);
  return values.front();
}

template <class Real>
Bits reduce_reals(const Format& format, tutti_op op, std::span<const Bits> operands,
                  std::span<const Bits> factors, const Hosts& hosts) {
  std::vector<Real> values;
  values.reserve(operands.size());
  for (const std::vector<int>& host : hosts) {
    const std::size_t first = values.size();
    for (const int rank : host) {
      values.push_back(static_cast<Real>(real_in(format, operands[rank])));
      if (!factors.empty()) values.back() *= static_cast<Real>(real_in(format, factors[rank]));
    }
    combine_in_pairs(op, std::span(values).subspan(first));
    values.resize(first + 1);
  }
  const Real total = combine_in_pairs(op, std::span(values));
  return nearest(format, op == TUTTI_AVG ? total / static_cast<Real>(operands.size()) : total);
}

Bits random_element(const Format& format, std::mt19937_64& random) {
  const Bits bits = random();
  const Bits choice = random() % 256;
  if (format.fraction_bits == 0) {
    const std::array extremes{Bits{0}, format.sign(), format.sign() - 1, format.mask()};
    return choice < 64 ? extremes[choice % 4] : choice < 128 ? bits % 7 - 3 : bits;
  }
  const std::array extremes{Bits{0},          Bits{1},    format.largest() - 1,
                            format.largest(), format.nan, format.sign() - 1};
  if (choice < 18) return extremes[choice % 6] | (bits & format.sign());
  const Bits exponent = format.bias() + choice % 5 - 2;
  return (bits & format.sign()) | exponent << format.fraction_bits | bits % (Bits{1} << format.fraction_bits);
}

}  // namespace

std::string_view name_of(tutti_type type) { return kFormats[type].name; }
std::size_t size_of(tutti_type type) { return kFormats[type].bits / 8; }
bool is_integer(tutti_type type) { return kFormats[type].fraction_bits == 0; }

Bits reduce(tutti_type type, tutti_op op, std::span<const Bits> operands, std::span<const Bits> factors,
            const Hosts& hosts) {
  if (is_integer(type)) return reduce_integers(kFormats[type], op, operands, factors);
  return type == TUTTI_F64 ? reduce_reals<double>(kFormats[type], op, operands, factors, hosts)
                           : reduce_reals<float>(kFormats[type], op, operands, factors, hosts);
}

void fill(std::span<std::byte> memory, tutti_type type, std::uint64_t seed) {
  // Longer memory repeats so many elements. It is a prime, so that a misplaced piece shows.
  constexpr std::size_t kPeriod = 1021;
  std::mt19937_64 random(seed);
  const std::size_t size = size_of(type);
  const std::size_t period = std::min(kPeriod * size, memory.size());
  for (std::size_t at = 0; at < period; at += size) {
    const Bits element = random_element(kFormats[type], random);
    std::memcpy(&memory[at], &element, size);
  }
  for (std::size_t at = period; at < memory.size(); at += period)
    std::memcpy(&memory[at], memory.data(), std::min(period, memory.size() - at));
}

}  // namespace differential
