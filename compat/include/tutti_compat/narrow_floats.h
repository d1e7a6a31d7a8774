/* The 16-bit floats of the vendors' headers, for host code. Conversions round to nearest even. */
#ifndef TUTTI_COMPAT_NARROW_FLOATS_H
#define TUTTI_COMPAT_NARROW_FLOATS_H

#ifdef __cplusplus
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace tutti_compat {

template <int kFractionBits>
struct NarrowFloat {
  NarrowFloat() = default;
  template <class Number, class = typename std::enable_if<std::is_arithmetic<Number>::value>::type>
  NarrowFloat(Number value) : data(bits_of(static_cast<double>(value))) {}

  static NarrowFloat from_bits(std::uint16_t bits) {
    NarrowFloat value;
    value.data = bits;
    return value;
  }

  operator float() const {
    const int exponent = (data & kInfinity) >> kFractionBits;
    const int fraction = data & (kOne - 1);
    float size =
        fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
    if ((data & kInfinity) != kInfinity)
      size = std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : kOne + fraction),
                        exponent - kBias - kFractionBits);
    return (data & kSign) != 0 ? -size : size;
  }

  NarrowFloat& operator+=(float other) { return *this = *this + other; }
  NarrowFloat& operator-=(float other) { return *this = *this - other; }
  NarrowFloat& operator*=(float other) { return *this = *this * other; }
  NarrowFloat& operator/=(float other) { return *this = *this / other; }

  std::uint16_t data;

 private:
  enum : int {
    kSign = 0x8000,
    kOne = 1 << kFractionBits,
    kInfinity = kSign - kOne,
    kBias = (1 << (14 - kFractionBits)) - 1
  };

  static std::uint16_t bits_of(double value) {
    const double size = std::fabs(value);
    int bits = std::isnan(value) ? kSign - 1 : static_cast<int>(kInfinity);
    if (size < std::ldexp(2.0, kBias)) {
      const int exponent = size < std::ldexp(2.0, -kBias) ? 1 - kBias : std::ilogb(size);
      // A carry out of the fraction raises the exponent, up to infinity.
      bits = (exponent + kBias - 1) * kOne +
             static_cast<int>(std::nearbyint(std::ldexp(size, kFractionBits - exponent)));
    }
    return static_cast<std::uint16_t>(std::signbit(value) ? bits | kSign : bits);
  }
};

using Half = NarrowFloat<10>;
using BFloat16 = NarrowFloat<7>;

}  // namespace tutti_compat

using __half = tutti_compat::Half;
using __nv_bfloat16 = tutti_compat::BFloat16;

inline __half __float2half(float value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline __half __int2half_rn(int value) { return value; }
inline __half __double2half(double value) { return value; }
inline float __half2float(__half value) { return value; }
inline unsigned short __half_as_ushort(__half value) { return value.data; }
inline __half __ushort_as_half(unsigned short bits) { return __half::from_bits(bits); }

inline __nv_bfloat16 __float2bfloat16(float value) { return value; }
inline __nv_bfloat16 __float2bfloat16_rn(float value) { return value; }
inline __nv_bfloat16 __double2bfloat16(double value) { return value; }
inline float __bfloat162float(__nv_bfloat16 value) { return value; }
inline unsigned short __bfloat16_as_ushort(__nv_bfloat16 value) { return value.data; }
inline __nv_bfloat16 __ushort_as_bfloat16(unsigned short bits) { return __nv_bfloat16::from_bits(bits); }
#endif

#endif
