/* Global min and max. They are no templates, so they win over std::min after `using namespace std`. */
#ifndef TUTTI_COMPAT_MIN_MAX_H
#define TUTTI_COMPAT_MIN_MAX_H

#include <type_traits>

/* The parentheses keep a program's macros of these names away. */
#define TUTTI_INTEGER_MIN_MAX(prefix, T)                       \
  constexpr T(prefix##min)(T a, T b) { return b < a ? b : a; } \
  constexpr T(prefix##max)(T a, T b) { return a < b ? b : a; }

#define TUTTI_MIXED_MIN_MAX(T, Other)                                 \
  inline T(min)(T a, Other b) { return (min)(a, static_cast<T>(b)); } \
  inline T(min)(Other a, T b) { return (min)(static_cast<T>(a), b); } \
  inline T(max)(T a, Other b) { return (max)(a, static_cast<T>(b)); } \
  inline T(max)(Other a, T b) { return (max)(static_cast<T>(a), b); }

#define TUTTI_MIN_MAX_OF_WIDTH(T)     \
  TUTTI_INTEGER_MIN_MAX(, T)          \
  TUTTI_INTEGER_MIN_MAX(, unsigned T) \
  TUTTI_MIXED_MIN_MAX(unsigned T, T)

TUTTI_MIN_MAX_OF_WIDTH(int)
TUTTI_MIN_MAX_OF_WIDTH(long)
TUTTI_MIN_MAX_OF_WIDTH(long long)
TUTTI_INTEGER_MIN_MAX(u, unsigned)
TUTTI_INTEGER_MIN_MAX(ll, long long)
TUTTI_INTEGER_MIN_MAX(ull, unsigned long long)

inline float(min)(float a, float b) { return __builtin_fminf(a, b); }
inline float(max)(float a, float b) { return __builtin_fmaxf(a, b); }
inline double(min)(double a, double b) { return __builtin_fmin(a, b); }
inline double(max)(double a, double b) { return __builtin_fmax(a, b); }
TUTTI_MIXED_MIN_MAX(double, float)

/* HIP's host code may mix widths, as in min(bytes, 64), because it has only the versions for int. */
#ifdef __HIPCC__
#define TUTTI_MIXED_WIDTHS(name, op)                                                                   \
  template <class Left, class Right,                                                                   \
            typename std::enable_if<std::is_integral<Left>::value && std::is_integral<Right>::value && \
                                        (sizeof(Left) == 8) != (sizeof(Right) == 8),                   \
                                    int>::type = 0>                                                    \
  constexpr long long(name)(Left a, Right b) {                                                         \
    return static_cast<__int128_t>(b) op a ? static_cast<long long>(b) : static_cast<long long>(a);    \
  }

TUTTI_MIXED_WIDTHS(min, <)
TUTTI_MIXED_WIDTHS(max, >)
#endif

#endif
