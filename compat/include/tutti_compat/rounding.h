/* The four rounding modes of the vendors' conversions, and rounding to integers. */
#ifndef TUTTI_COMPAT_ROUNDING_H
#define TUTTI_COMPAT_ROUNDING_H

#include <type_traits>

/* Calls each(suffix, mode, ...) for every mode. */
// clang-format off
#define TUTTI_ROUNDINGS(each, ...)                           \
  each(rn, tutti_compat::Rounding::kNearest, __VA_ARGS__)    \
  each(rz, tutti_compat::Rounding::kTowardZero, __VA_ARGS__) \
  each(rd, tutti_compat::Rounding::kDown, __VA_ARGS__)       \
  each(ru, tutti_compat::Rounding::kUp, __VA_ARGS__)
// clang-format on

namespace tutti_compat {

enum class Rounding { kNearest, kTowardZero, kDown, kUp };

template <class To, class From>
inline To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From), "the sizes must agree");
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

/* Clamps to [+0, 1]; NaN gives 0. */
template <class Real>
inline Real saturated(Real value) {
  return value > 1.0F ? Real(1.0F) : value > 0.0F ? value : Real();
}

/* Saturates as a GPU does, which gives 0 for NaN, or only the top bit if either type has 64 bits. */
template <class Integer, class Real>
inline Integer to_integer(Real value, Rounding rounding) {
  using Unsigned = typename std::make_unsigned<Integer>::type;
  const Unsigned top_bit = static_cast<Unsigned>(Unsigned{1} << (8 * sizeof(Integer) - 1));
  const Integer lowest = static_cast<Integer>(std::is_signed<Integer>::value ? top_bit : 0);
  const Integer highest = static_cast<Integer>(~lowest);
  if (__builtin_isnan(value))
    return static_cast<Integer>(sizeof(Integer) == 8 || sizeof(Real) == 8 ? top_bit : 0);
  double whole = value;
  if (rounding == Rounding::kNearest) whole = __builtin_rint(whole);
  if (rounding == Rounding::kDown) whole = __builtin_floor(whole);
  if (rounding == Rounding::kUp) whole = __builtin_ceil(whole);
  if (whole <= static_cast<double>(lowest)) return lowest;
  return whole >= static_cast<double>(highest) ? highest : static_cast<Integer>(whole);
}

}  // namespace tutti_compat

#endif
