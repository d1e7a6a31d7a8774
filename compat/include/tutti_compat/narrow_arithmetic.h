/* __hadd and its kin. They are no templates, because calls such as __hgt(value, 0) convert an argument. */
#ifndef TUTTI_COMPAT_NARROW_ARITHMETIC_H
#define TUTTI_COMPAT_NARROW_ARITHMETIC_H

#include <tutti_compat/narrow_operators.h>

#include <cstdint>

namespace tutti_compat {

/* a * b + c, rounded to odd, so that rounding it to a narrow type is as if it were exact. */
inline double sticky_fma(double a, double b, double c) {
  const double product = a * b;  // exact, for narrow factors
  const double sum = product + c;
  const double from_c = sum - product;
  const double error = (product - (sum - from_c)) + (c - from_c);
  const std::uint64_t bits = same_bits<std::uint64_t>(sum);
  if (!__builtin_islessgreater(error, 0.0)) return sum;
  return same_bits<double>(((error < 0) == (sum < 0) ? bits : bits - 1) | 1);
}

/* Passes over one NaN, and takes -0 to be below +0. */
template <class Item>
inline Item extreme(Item a, Item b, bool greater) {
  const float left = a, right = b;
  if (__builtin_isnan(left)) return right;
  if (__builtin_isnan(right)) return a;
  return (left == right ? a.data < b.data : left > right) == greater ? a : b;
}

}  // namespace tutti_compat

#define TUTTI_NARROW_UNARY(Item, Pair, name, pair_name, result) \
  inline Item name(Item a) { return result; }                   \
  inline Pair pair_name(Pair a) { return {name(a.x), name(a.y)}; }

#define TUTTI_NARROW_BINARY(Item, Pair, name, pair_name, result) \
  inline Item name(Item a, Item b) { return result; }            \
  inline Pair pair_name(Pair a, Pair b) { return {name(a.x, b.x), name(a.y, b.y)}; }

#define TUTTI_NARROW_TERNARY(Item, Pair, name, pair_name, result) \
  inline Item name(Item a, Item b, Item c) { return result; }     \
  inline Pair pair_name(Pair a, Pair b, Pair c) { return {name(a.x, b.x, c.x), name(a.y, b.y, c.y)}; }

#define TUTTI_NARROW_BASIC(Item, Pair, name, op)                 \
  TUTTI_NARROW_BINARY(Item, Pair, name, name##2, a op b)         \
  TUTTI_NARROW_BINARY(Item, Pair, name##_rn, name##2_rn, a op b) \
  TUTTI_NARROW_BINARY(Item, Pair, name##_sat, name##2_sat, tutti_compat::saturated(a op b))

#define TUTTI_NARROW_TEST(Item, Pair, name, holds)                                                 \
  inline bool __h##name(Item a, Item b) { return holds; }                                          \
  inline bool __hb##name##2(Pair a, Pair b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
  inline Pair __h##name##2(Pair a, Pair b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }  \
  inline unsigned __h##name##2_mask(Pair a, Pair b) {                                              \
    return (__h##name(a.x, b.x) ? 0xffffU : 0) | (__h##name(a.y, b.y) ? 0xffff0000U : 0);          \
  }

/* A test, and the one that holds for NaN too. */
#define TUTTI_NARROW_TESTS(Item, Pair, name, holds) \
  TUTTI_NARROW_TEST(Item, Pair, name, holds)        \
  TUTTI_NARROW_TEST(Item, Pair, name##u, (holds) || __hisnan(a) || __hisnan(b))

#define TUTTI_NARROW_ARITHMETIC(Item, Pair)                                                           \
  inline bool __hisnan(Item a) { return (a.data & 0x7fffU) > Item::Format::kLargest + 1; }            \
  inline Pair __hisnan2(Pair a) { return {__hisnan(a.x), __hisnan(a.y)}; }                            \
  inline int __hisinf(Item a) {                                                                       \
    return (a.data & 0x7fffU) != Item::Format::kLargest + 1 ? 0 : a.data >> 15 ? -1 : 1;              \
  }                                                                                                   \
  TUTTI_NARROW_UNARY(Item, Pair, __hneg, __hneg2, -a)                                                 \
  TUTTI_NARROW_UNARY(Item, Pair, __habs, __habs2, Item::from_bits(a.data & 0x7fff))                   \
  TUTTI_NARROW_BASIC(Item, Pair, __hadd, +)                                                           \
  TUTTI_NARROW_BASIC(Item, Pair, __hsub, -)                                                           \
  TUTTI_NARROW_BASIC(Item, Pair, __hmul, *)                                                           \
  TUTTI_NARROW_BINARY(Item, Pair, __hdiv, __h2div, a / b)                                             \
  TUTTI_NARROW_BINARY(Item, Pair, __hmax, __hmax2, tutti_compat::extreme(a, b, true))                 \
  TUTTI_NARROW_BINARY(Item, Pair, __hmin, __hmin2, tutti_compat::extreme(a, b, false))                \
  TUTTI_NARROW_BINARY(Item, Pair, __hmax_nan, __hmax2_nan,                                            \
                      __hisnan(a) || __hisnan(b) ? a + b : __hmax(a, b))                              \
  TUTTI_NARROW_BINARY(Item, Pair, __hmin_nan, __hmin2_nan,                                            \
                      __hisnan(a) || __hisnan(b) ? a + b : __hmin(a, b))                              \
  TUTTI_NARROW_TERNARY(Item, Pair, __hfma, __hfma2, tutti_compat::sticky_fma(a, b, c))                \
  TUTTI_NARROW_TERNARY(Item, Pair, __hfma_sat, __hfma2_sat, tutti_compat::saturated(__hfma(a, b, c))) \
  TUTTI_NARROW_TERNARY(Item, Pair, __hfma_relu, __hfma2_relu, __hmax_nan(__hfma(a, b, c), Item()))    \
  inline Pair __hcmadd(Pair a, Pair b, Pair c) {                                                      \
    return {__hfma(-a.y, b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};       \
  }                                                                                                   \
  TUTTI_NARROW_TESTS(Item, Pair, eq, a == b)                                                          \
  TUTTI_NARROW_TESTS(Item, Pair, ne, a < b || b < a)                                                  \
  TUTTI_NARROW_TESTS(Item, Pair, lt, a < b)                                                           \
  TUTTI_NARROW_TESTS(Item, Pair, le, a <= b)                                                          \
  TUTTI_NARROW_TESTS(Item, Pair, gt, a > b)                                                           \
  TUTTI_NARROW_TESTS(Item, Pair, ge, a >= b)

TUTTI_NARROW_ARITHMETIC(tutti_compat::Half, tutti_compat::Half2)
TUTTI_NARROW_ARITHMETIC(tutti_compat::BFloat16, tutti_compat::BFloat162)

/* A host program may use these names for itself. */
#if defined(__CUDACC__) || defined(__HIPCC__)
#define TUTTI_NARROW_FUNCTION(name, result)                                              \
  TUTTI_NARROW_UNARY(tutti_compat::Half, tutti_compat::Half2, h##name, h2##name, result) \
  TUTTI_NARROW_UNARY(tutti_compat::BFloat16, tutti_compat::BFloat162, h##name, h2##name, result)

TUTTI_NARROW_FUNCTION(ceil, __builtin_ceilf(a))
TUTTI_NARROW_FUNCTION(floor, __builtin_floorf(a))
TUTTI_NARROW_FUNCTION(rint, __builtin_rintf(a))
TUTTI_NARROW_FUNCTION(trunc, __builtin_truncf(a))
TUTTI_NARROW_FUNCTION(rcp, 1.0F / a)
TUTTI_NARROW_FUNCTION(sqrt, __builtin_sqrtf(a))
TUTTI_NARROW_FUNCTION(rsqrt, 1 / __builtin_sqrt(a))
TUTTI_NARROW_FUNCTION(exp, __builtin_exp(a))
TUTTI_NARROW_FUNCTION(exp2, __builtin_exp2(a))
TUTTI_NARROW_FUNCTION(exp10, __builtin_pow(10, a))
TUTTI_NARROW_FUNCTION(log, __builtin_log(a))
TUTTI_NARROW_FUNCTION(log2, __builtin_log2(a))
TUTTI_NARROW_FUNCTION(log10, __builtin_log10(a))
TUTTI_NARROW_FUNCTION(sin, __builtin_sin(a))
TUTTI_NARROW_FUNCTION(cos, __builtin_cos(a))
TUTTI_NARROW_FUNCTION(tanh, __builtin_tanh(a))
TUTTI_NARROW_FUNCTION(tanh_approx, htanh(a))
#endif

#endif
