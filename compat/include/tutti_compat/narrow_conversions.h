/* The vendors' named conversions of the 16-bit floats, and the functions that pack and unpack their pairs. */
#ifndef TUTTI_COMPAT_NARROW_CONVERSIONS_H
#define TUTTI_COMPAT_NARROW_CONVERSIONS_H

#include <tutti_compat/narrow_types.h>
#include <tutti_compat/vector_types.h>

#define TUTTI_NARROW_FROM(suffix, mode, function, T, Source) \
  inline T function##_##suffix(Source value) { return T::rounded(value, mode); }

#define TUTTI_NARROW_TO(suffix, mode, function, T, Integer)                        \
  inline Integer function##_##suffix(T value) {                                    \
    return tutti_compat::to_integer<Integer>(T::Format::decode(value.data), mode); \
  }

/* The word is pasted at once, since programs have macros named ll or uint. */
#define TUTTI_NARROW_INTEGER(name, T, word, Integer)                \
  TUTTI_ROUNDINGS(TUTTI_NARROW_FROM, __##word##2##name, T, Integer) \
  TUTTI_ROUNDINGS(TUTTI_NARROW_TO, __##name##2##word, T, Integer)

#define TUTTI_NARROW_CONVERSIONS(name, T, Pair)                                                \
  TUTTI_ROUNDINGS(TUTTI_NARROW_FROM, __float2##name, T, float)                                 \
  TUTTI_NARROW_INTEGER(name, T, short, short)                                                  \
  TUTTI_NARROW_INTEGER(name, T, ushort, unsigned short)                                        \
  TUTTI_NARROW_INTEGER(name, T, int, int)                                                      \
  TUTTI_NARROW_INTEGER(name, T, uint, unsigned)                                                \
  TUTTI_NARROW_INTEGER(name, T, ll, long long)                                                 \
  TUTTI_NARROW_INTEGER(name, T, ull, unsigned long long)                                       \
  TUTTI_NARROW_TO(rz, tutti_compat::Rounding::kTowardZero, __##name##2char, T, signed char)    \
  TUTTI_NARROW_TO(rz, tutti_compat::Rounding::kTowardZero, __##name##2uchar, T, unsigned char) \
  inline T __float2##name(float value) { return value; }                                       \
  inline T __double2##name(double value) { return value; }                                     \
  inline float __##name##2float(T value) { return value; }                                     \
  inline short __##name##_as_short(T value) { return static_cast<short>(value.data); }         \
  inline unsigned short __##name##_as_ushort(T value) { return value.data; }                   \
  inline T __short_as_##name(short bits) { return T::from_bits(static_cast<T::Bits>(bits)); }  \
  inline T __ushort_as_##name(unsigned short bits) { return T::from_bits(bits); }              \
  inline Pair make_##name##2(T low, T high) { return {low, high}; }                            \
  inline Pair __halves2##name##2(T low, T high) { return {low, high}; }                        \
  inline Pair __##name##2##name##2(T both) { return {both, both}; }                            \
  inline Pair __float2##name##2_rn(float both) { return {both, both}; }                        \
  inline Pair __floats2##name##2_rn(float low, float high) { return {low, high}; }             \
  inline Pair __float22##name##2_rn(float2 pair) { return {pair.x, pair.y}; }                  \
  inline float2 __##name##22float2(Pair pair) { return make_float2(pair.x, pair.y); }          \
  inline float __low2float(Pair pair) { return pair.x; }                                       \
  inline float __high2float(Pair pair) { return pair.y; }                                      \
  inline T __low2##name(Pair pair) { return pair.x; }                                          \
  inline T __high2##name(Pair pair) { return pair.y; }                                         \
  inline Pair __low2##name##2(Pair pair) { return {pair.x, pair.x}; }                          \
  inline Pair __high2##name##2(Pair pair) { return {pair.y, pair.y}; }                         \
  inline Pair __lows2##name##2(Pair a, Pair b) { return {a.x, b.x}; }                          \
  inline Pair __highs2##name##2(Pair a, Pair b) { return {a.y, b.y}; }                         \
  inline Pair __lowhigh2highlow(Pair pair) { return {pair.y, pair.x}; }

TUTTI_NARROW_CONVERSIONS(half, tutti_compat::Half, tutti_compat::Half2)
TUTTI_NARROW_CONVERSIONS(bfloat16, tutti_compat::BFloat16, tutti_compat::BFloat162)

#endif
