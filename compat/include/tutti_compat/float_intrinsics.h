/* Reinterpretations, and the conversions and operations that name their rounding. */
#ifndef TUTTI_COMPAT_FLOAT_INTRINSICS_H
#define TUTTI_COMPAT_FLOAT_INTRINSICS_H

#include <fenv.h>
#include <tutti_compat/rounding.h>

inline int __float_as_int(float x) { return tutti_compat::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return tutti_compat::same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return tutti_compat::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return tutti_compat::same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return tutti_compat::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return tutti_compat::same_bits<double>(x); }
inline int __double2hiint(double x) { return static_cast<int>(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return static_cast<int>(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(high * 0x100000000LL + static_cast<unsigned>(low));
}

inline float __saturatef(float x) { return tutti_compat::saturated(x); }
inline double __int2double_rn(int x) { return x; }
inline double __uint2double_rn(unsigned x) { return x; }

namespace tutti_compat {

/* Sets the processor's rounding for a scope. */
class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding) : before_(rounding == Rounding::kNearest ? -1 : fegetround()) {
    if (before_ >= 0)
      fesetround(rounding == Rounding::kUp     ? FE_UPWARD
                 : rounding == Rounding::kDown ? FE_DOWNWARD
                                               : FE_TOWARDZERO);
  }
  RoundingScope(const RoundingScope&) = delete;
  RoundingScope& operator=(const RoundingScope&) = delete;
  ~RoundingScope() {
    if (before_ >= 0) fesetround(before_);
  }

 private:
  int before_;
};

/* Keeps the compiler from folding an operation, fusing it with another, or moving it out of its scope. */
template <class Item>
inline Item opaque(Item value) {
  const volatile Item copy = value;
  return copy;
}

}  // namespace tutti_compat

#define TUTTI_ROUNDED(suffix, mode, Item, name, parameters, result) \
  inline Item name##_##suffix parameters {                          \
    using tutti_compat::opaque;                                     \
    const tutti_compat::RoundingScope scope(mode);                  \
    return opaque(static_cast<Item>(result));                       \
  }

#define TUTTI_ROUNDED_OPERATIONS(Item, stem, fused, libm)                                     \
  TUTTI_ROUNDINGS(TUTTI_ROUNDED, Item, stem##add, (Item a, Item b), opaque(a) + opaque(b))    \
  TUTTI_ROUNDINGS(TUTTI_ROUNDED, Item, stem##sub, (Item a, Item b), opaque(a) - opaque(b))    \
  TUTTI_ROUNDINGS(TUTTI_ROUNDED, Item, stem##mul, (Item a, Item b), opaque(a) * b)            \
  TUTTI_ROUNDINGS(TUTTI_ROUNDED, Item, stem##div, (Item a, Item b), opaque(a) / b)            \
  TUTTI_ROUNDINGS(TUTTI_ROUNDED, Item, stem##rcp, (Item a), 1 / opaque(a))                    \
  TUTTI_ROUNDINGS(TUTTI_ROUNDED, Item, stem##sqrt, (Item a), __builtin_sqrt##libm(opaque(a))) \
  TUTTI_ROUNDINGS(TUTTI_ROUNDED, Item, fused, (Item a, Item b, Item c),                       \
                  __builtin_fma##libm(opaque(a), opaque(b), opaque(c)))

TUTTI_ROUNDED_OPERATIONS(float, __f, __fmaf, f)
TUTTI_ROUNDED_OPERATIONS(double, __d, __fma, )
TUTTI_ROUNDINGS(TUTTI_ROUNDED, float, __fmaf_ieee, (float a, float b, float c),
                __builtin_fmaf(opaque(a), opaque(b), opaque(c)))
TUTTI_ROUNDINGS(TUTTI_ROUNDED, float, __double2float, (double x), opaque(x))
inline float __frsqrt_rn(float x) { return static_cast<float>(1 / __builtin_sqrt(x)); }

/* A long double holds every integer, and the compilers' shortcuts for unsigned ones assume the usual
 * rounding. */
#define TUTTI_FROM_INTEGER(Real, name, Integer) \
  TUTTI_ROUNDINGS(TUTTI_ROUNDED, Real, __##name##2##Real, (Integer x), opaque<long double>(x))

#define TUTTI_TO_INTEGER(suffix, mode, Real, name, Integer) \
  inline Integer __##Real##2##name##_##suffix(Real x) { return tutti_compat::to_integer<Integer>(x, mode); }

#define TUTTI_INTEGER_CONVERSIONS(name, Integer)          \
  TUTTI_FROM_INTEGER(float, name, Integer)                \
  TUTTI_ROUNDINGS(TUTTI_TO_INTEGER, float, name, Integer) \
  TUTTI_ROUNDINGS(TUTTI_TO_INTEGER, double, name, Integer)

TUTTI_INTEGER_CONVERSIONS(int, int)
TUTTI_INTEGER_CONVERSIONS(uint, unsigned)
TUTTI_INTEGER_CONVERSIONS(ll, long long)
TUTTI_INTEGER_CONVERSIONS(ull, unsigned long long)
TUTTI_FROM_INTEGER(double, ll, long long)
TUTTI_FROM_INTEGER(double, ull, unsigned long long)

#endif
