#include "check/reference.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <vector>

namespace tutti::core {
namespace {

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity;

  int lowest_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  std::uint64_t sign() const { return std::uint64_t{1} << (exponent_bits + mantissa_bits); }
  std::uint64_t one() const { return std::uint64_t{1} << mantissa_bits; }
  std::uint64_t nan() const { return has_infinity ? sign() - one() / 2 : sign() - 1; }
  // Infinity, or else the largest finite value.
  std::uint64_t overflow() const { return has_infinity ? sign() - one() : sign() - 2; }
};

FloatFormat format_of(tutti_type type) {
  const TypeInfo& info = kTypes[type];
  return {info.exponent_bits, 8 * info.size - 1 - info.exponent_bits, info.has_infinity};
}

int unused_bits(tutti_type type) { return 64 - 8 * kTypes[type].size; }
std::uint64_t bits_of(tutti_type type, Scalar element) {
  return std::bit_cast<std::uint64_t>(element) << unused_bits(type) >> unused_bits(type);
}
std::int64_t signed_value(tutti_type type, std::uint64_t bits) {
  return static_cast<std::int64_t>(bits << unused_bits(type)) >> unused_bits(type);
}
Scalar from_bits(tutti_type type, std::uint64_t bits) {
  return std::bit_cast<Scalar>(bits_of(type, std::bit_cast<Scalar>(bits)));
}

Scalar average_integers(tutti_type type, std::span<const Scalar> operands) {
  Int128 total = 0;
  for (const Scalar operand : operands) {
    const std::uint64_t bits = bits_of(type, operand);
    total += is_signed(type) ? Int128{signed_value(type, bits)} : Int128{bits};
  }
  return from_bits(type, static_cast<std::uint64_t>(total / std::ssize(operands)));
}

Scalar reduce_integers(tutti_type type, Operator op, std::span<const Scalar> operands,
                       std::span<const Scalar> weights) {
  const auto less = [&](std::uint64_t a, std::uint64_t b) {
    return is_signed(type) ? signed_value(type, a) < signed_value(type, b) : a < b;
  };
  std::uint64_t total = 0;
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const std::uint64_t value =
        bits_of(type, operands[index]) * (op == Operator::premul_sum ? bits_of(type, weights[index]) : 1);
    if (index == 0)
      total = value;
    else if (op == Operator::prod)
      total *= value;
    else if (op == Operator::min)
      total = std::min(total, value, less);
    else if (op == Operator::max)
      total = std::max(total, value, less);
    else if (op == Operator::bit_and)
      total &= value;
    else if (op == Operator::bit_or)
      total |= value;
    else if (op == Operator::bit_xor)
      total ^= value;
    else
      total += value;
  }
  if (op != Operator::wrapping_avg) return from_bits(type, total);
  return from_bits(type, is_signed(type) ? signed_value(type, total) / std::ssize(operands)
                                         : bits_of(type, from_bits(type, total)) / operands.size());
}

template <class Real>
Real fold(Operator op, std::span<const Real> values) {
  if (values.size() == 1) return values.front();
  const std::size_t split = std::bit_floor(values.size() - 1);
  const Real a = fold(op, values.first(split));
  const Real b = fold(op, values.subspan(split));
  if (op == Operator::prod) return a * b;
  if (op != Operator::min && op != Operator::max) return a + b;
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? a : b;
  const bool a_is_lower = a == b ? std::signbit(a) : a < b;
  return a_is_lower == (op == Operator::min) ? a : b;
}

template <class Real>
Scalar reduce_reals(tutti_type type, Operator op, std::span<const Scalar> operands,
                    std::span<const Scalar> weights, const Groups& hosts) {
  std::vector<Real> values(operands.size());
  for (std::size_t index = 0; index < operands.size(); ++index) {
    values[index] = static_cast<Real>(decode(type, operands[index]));
    if (op == Operator::premul_sum)
      values[index] *= static_cast<Real>(decode(weight_type(type), weights[index]));
  }
  std::vector<Real> of_hosts;
  for (const std::vector<int>& host : hosts) {
    std::vector<Real> own(host.size());
    for (std::size_t index = 0; index < host.size(); ++index) own[index] = values[host[index]];
    of_hosts.push_back(fold<Real>(op, own));
  }
  const Real total = fold<Real>(op, hosts.empty() ? values : of_hosts);
  return encode(type, op == Operator::avg ? total / static_cast<Real>(values.size()) : total);
}

}  // namespace

Scalar encode(tutti_type type, double value) {
  if (kTypes[type].integer) return from_bits(type, std::llrint(value));
  const FloatFormat format = format_of(type);
  if (std::isnan(value)) return from_bits(type, format.nan());
  std::uint64_t code = format.overflow();
  if (std::isfinite(value)) {
    const int exponent = std::max(format.lowest_exponent(), value == 0 ? INT32_MIN : std::ilogb(value));
    const auto units =
        static_cast<std::uint64_t>(std::llrint(std::ldexp(std::abs(value), format.mantissa_bits - exponent)));
    code = std::min(code, (exponent - format.lowest_exponent()) * format.one() + units);
  }
  return from_bits(type, code | (std::signbit(value) ? format.sign() : 0));
}

double decode(tutti_type type, Scalar element) {
  const std::uint64_t bits = bits_of(type, element);
  if (kTypes[type].integer)
    return is_signed(type) ? static_cast<double>(signed_value(type, bits)) : static_cast<double>(bits);
  const FloatFormat format = format_of(type);
  const std::uint64_t code = bits & (format.sign() - 1);
  if (code > format.overflow()) return std::numeric_limits<double>::quiet_NaN();
  const int binade = static_cast<int>(std::max<std::uint64_t>(code / format.one(), 1)) - 1;
  const double magnitude = format.has_infinity && code == format.overflow()
                               ? std::numeric_limits<double>::infinity()
                               : std::ldexp(static_cast<double>(code - binade * format.one()),
                                            format.lowest_exponent() + binade - format.mantissa_bits);
  return bits == code ? magnitude : -magnitude;
}

Scalar reduce_reference(tutti_type type, Operator op, std::span<const Scalar> operands,
                        std::span<const Scalar> weights, const Groups& hosts) {
  if (kTypes[type].integer)
    return op == Operator::avg ? average_integers(type, operands)
                               : reduce_integers(type, op, operands, weights);
  return type == TUTTI_F64 ? reduce_reals<double>(type, op, operands, weights, hosts)
                           : reduce_reals<float>(type, op, operands, weights, hosts);
}

}  // namespace tutti::core
