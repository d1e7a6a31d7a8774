/* What the vendors add to libm. Their quick approximations are as exact as libm here. */
#ifndef TUTTI_COMPAT_REAL_FUNCTIONS_H
#define TUTTI_COMPAT_REAL_FUNCTIONS_H

/* In C++ these also bring the float overloads, isnan and abs into the global namespace. */
#include <math.h>
#include <stdlib.h>

/* glibc declares these names without exporting them, and its newer versions have rsqrt, sinpi and cospi.
   With noexcept, the definitions here agree with its declarations. */
inline float __expf(float x) noexcept { return expf(x); }
inline float __exp10f(float x) noexcept { return powf(10, x); }
inline float __logf(float x) noexcept { return logf(x); }
inline float __log2f(float x) noexcept { return log2f(x); }
inline float __log10f(float x) noexcept { return log10f(x); }
inline float __powf(float x, float y) noexcept { return powf(x, y); }
inline float __sinf(float x) noexcept { return sinf(x); }
inline float __cosf(float x) noexcept { return cosf(x); }
inline float __tanf(float x) noexcept { return tanf(x); }
inline float __tanhf(float x) noexcept { return tanhf(x); }
inline void __sincosf(float x, float* sine, float* cosine) noexcept {
  *sine = sinf(x);
  *cosine = cosf(x);
}
inline float __fdividef(float x, float y) { return x / y; }
inline float fdividef(float x, float y) { return x / y; }

namespace tutti_compat {

constexpr long double kPi = 3.141592653589793238462643383279502884L;
constexpr long double kRootOfTwo = 1.414213562373095048801688724209698079L;

/* The x with erfc(x) = tail, for a tail in (0, 1], by Newton's method on the logarithm, which is concave. */
inline long double inverse_tail(long double tail) {
  long double x = sqrtl(-logl(tail));
  for (int step = 0; step < 8; ++step) {
    const long double value = erfcl(x);
    x += logl(value / tail) * value * expl(x * x) * sqrtl(kPi) / 2;
  }
  return x;
}

/* The x with erf(x) = y, for |y| up to a half, where 1 - y would lose digits. */
inline long double inverse_middle(long double y) {
  long double x = y;
  for (int step = 0; step < 5; ++step) x -= (erfl(x) - y) * expl(x * x) * sqrtl(kPi) / 2;
  return y == 0 ? y : x;
}

inline long double inverse_erfc(long double y) {
  if (y == 0 || y == 2) return y == 0 ? HUGE_VALL : -HUGE_VALL;
  if (y >= 0.5L && y <= 1.5L) return inverse_middle(1 - y);
  return y < 1 ? inverse_tail(y) : -inverse_tail(2 - y);
}

}  // namespace tutti_compat

inline double rsqrt(double x) noexcept { return 1 / sqrt(x); }
inline double rcbrt(double x) noexcept { return static_cast<double>(1 / cbrtl(x)); }

/* The reductions are exact, so whole and half turns give exact results. */
inline double sinpi(double x) noexcept {
  const double turn = remainder(x, 2);
  const double size = fabs(turn) > 0.5 ? 1 - fabs(turn) : fabs(turn);
  return size == 0 ? copysign(0.0, x) : copysign(static_cast<double>(sinl(tutti_compat::kPi * size)), turn);
}
inline double cospi(double x) noexcept {
  return static_cast<double>(sinl(tutti_compat::kPi * (0.5L - fabs(remainder(x, 2)))));
}

inline double erfcinv(double y) noexcept { return static_cast<double>(tutti_compat::inverse_erfc(y)); }
inline double erfinv(double y) noexcept {
  return fabs(y) <= 0.5 ? static_cast<double>(tutti_compat::inverse_middle(y))
                        : copysign(erfcinv(1 - fabs(y)), y);
}
inline double normcdf(double x) noexcept {
  return static_cast<double>(erfcl(-x / tutti_compat::kRootOfTwo) / 2);
}
inline double normcdfinv(double p) noexcept {
  return static_cast<double>(0 - tutti_compat::kRootOfTwo * tutti_compat::inverse_erfc(2.0L * p));
}
inline double erfcx(double x) noexcept {
  const long double square = static_cast<long double>(x) * x;
  if (x < 50) return static_cast<double>(expl(square) * erfcl(x));
  // Further out the two factors leave the range of numbers, and the asymptotic series is exact enough.
  long double sum = 1;
  for (int term = 13; term > 0; term -= 2) sum = 1 - sum * term / (2 * square);
  return static_cast<double>(sum / (x * sqrtl(tutti_compat::kPi)));
}

#define TUTTI_FLOAT_VERSIONS(name)                                                                    \
  inline float name##f(float x) noexcept { return static_cast<float>(name(static_cast<double>(x))); } \
  inline float name(float x) noexcept { return name##f(x); }

TUTTI_FLOAT_VERSIONS(rsqrt)
TUTTI_FLOAT_VERSIONS(rcbrt)
TUTTI_FLOAT_VERSIONS(sinpi)
TUTTI_FLOAT_VERSIONS(cospi)
TUTTI_FLOAT_VERSIONS(erfinv)
TUTTI_FLOAT_VERSIONS(erfcinv)
TUTTI_FLOAT_VERSIONS(erfcx)
TUTTI_FLOAT_VERSIONS(normcdf)
TUTTI_FLOAT_VERSIONS(normcdfinv)

inline float exp10(float x) noexcept { return __exp10f(x); }
inline void sincos(float x, float* sine, float* cosine) noexcept { __sincosf(x, sine, cosine); }
inline void sincospif(float x, float* sine, float* cosine) noexcept {
  *sine = sinpif(x);
  *cosine = cospif(x);
}
inline void sincospi(float x, float* sine, float* cosine) noexcept { sincospif(x, sine, cosine); }
inline void sincospi(double x, double* sine, double* cosine) noexcept {
  *sine = sinpi(x);
  *cosine = cospi(x);
}

/* norm and rnorm of an array are left out: programs often have a `norm` of their own. */
#define TUTTI_LENGTHS(T, f)                                                                            \
  inline T norm3d##f(T a, T b, T c) noexcept { return hypot##f(hypot##f(a, b), c); }                   \
  inline T norm4d##f(T a, T b, T c, T d) noexcept { return hypot##f(hypot##f(a, b), hypot##f(c, d)); } \
  inline T rhypot##f(T a, T b) noexcept { return 1 / hypot##f(a, b); }                                 \
  inline T rnorm3d##f(T a, T b, T c) noexcept { return 1 / norm3d##f(a, b, c); }                       \
  inline T rnorm4d##f(T a, T b, T c, T d) noexcept { return 1 / norm4d##f(a, b, c, d); }

TUTTI_LENGTHS(float, f)
TUTTI_LENGTHS(double, )

#endif
