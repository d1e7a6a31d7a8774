/* The 8-bit floats, packs of two and four, and the conversions that take the format as an argument. */
#ifndef TUTTI_COMPAT_FLOAT8_H
#define TUTTI_COMPAT_FLOAT8_H

#include <tutti_compat/narrow_types.h>
#include <tutti_compat/vector_types.h>

#include <cstdint>

namespace tutti_compat {

using E4M3 = FloatFormat<4, 3, Specials::kNanIsAllOnes>;
using E5M2 = FloatFormat<5, 2>;
using E4M3Fnuz = FloatFormat<4, 3, Specials::kNanIsMinusZero>;
using E5M2Fnuz = FloatFormat<5, 2, Specials::kNanIsMinusZero>;

inline std::uint16_t two_bytes(std::uint8_t low, std::uint8_t high) {
  return static_cast<std::uint16_t>(low | high << 8);
}

template <class Format>
struct Float8x2 {
  Float8x2() = default;
  explicit Float8x2(float2 pair) : __x(pack(pair.x, pair.y)) {}
  explicit Float8x2(double2 pair) : __x(pack(pair.x, pair.y)) {}
  template <class Wide>
  explicit Float8x2(NarrowPair<Wide> pair) : __x(pack<float>(pair.x, pair.y)) {}

  operator float2() const { return make_float2(Format::decode(__x & 0xff), Format::decode(__x >> 8)); }
  explicit operator Half2() const { return {Format::decode(__x & 0xff), Format::decode(__x >> 8)}; }

  template <class Real>
  static std::uint16_t pack(Real low, Real high) {
    return two_bytes(NarrowFloat<Format>(low).data, NarrowFloat<Format>(high).data);
  }

  std::uint16_t __x;
};

template <class Format>
struct Float8x4 {
  Float8x4() = default;
  explicit Float8x4(float4 all) : __x(pack(all)) {}
  explicit Float8x4(const double4& all) : __x(pack(all)) {}
  explicit Float8x4(const double4_16a& all) : __x(pack(all)) {}
  explicit Float8x4(const double4_32a& all) : __x(pack(all)) {}
  template <class Wide>
  explicit Float8x4(NarrowPair<Wide> low, NarrowPair<Wide> high)
      : __x(pack(make_float4(low.x, low.y, high.x, high.y))) {}

  operator float4() const { return make_float4(lane(0), lane(1), lane(2), lane(3)); }

  std::uint32_t __x;

 private:
  float lane(int index) const { return Format::decode(static_cast<std::uint8_t>(__x >> 8 * index)); }

  template <class Vector>
  static std::uint32_t pack(const Vector& all) {
    return Float8x2<Format>::pack(all.x, all.y) | std::uint32_t{Float8x2<Format>::pack(all.z, all.w)} << 16;
  }
};

/* Both vendors number the formats in this order. */
inline std::uint8_t encode_float8(double value, bool saturate, int format) {
  switch (format) {
    case 0: return E4M3::encode(value, Rounding::kNearest, saturate);
    case 1: return E5M2::encode(value, Rounding::kNearest, saturate);
    case 2: return E4M3Fnuz::encode(value, Rounding::kNearest, saturate);
    default: return E5M2Fnuz::encode(value, Rounding::kNearest, saturate);
  }
}

inline Half decode_float8(std::uint8_t bits, int format) {
  switch (format) {
    case 0: return E4M3::decode(bits);
    case 1: return E5M2::decode(bits);
    case 2: return E4M3Fnuz::decode(bits);
    default: return E5M2Fnuz::decode(bits);
  }
}

}  // namespace tutti_compat

#define TUTTI_FLOAT8_TYPES(vendor, name, Format)                               \
  using vendor##_fp8_##name = tutti_compat::NarrowFloat<tutti_compat::Format>; \
  using vendor##_fp8x2_##name = tutti_compat::Float8x2<tutti_compat::Format>;  \
  using vendor##_fp8x4_##name = tutti_compat::Float8x4<tutti_compat::Format>;

/* Converts `Source` by way of `Real`, and likewise a pair, whose halves `Lanes` gives. */
#define TUTTI_FLOAT8_FROM(vendor, name, Source, Real, Pair, Lanes)                                           \
  inline vendor##_fp8_storage_t vendor##_cvt_##name##_to_fp8(Source value, vendor##_saturation_t saturation, \
                                                             vendor##_fp8_interpretation_t format) {         \
    return tutti_compat::encode_float8(static_cast<Real>(value), saturation != 0, format);                   \
  }                                                                                                          \
  inline vendor##_fp8x2_storage_t vendor##_cvt_##name##2_to_fp8x2(                                           \
      Pair pair, vendor##_saturation_t saturation, vendor##_fp8_interpretation_t format) {                   \
    const Lanes lanes = pair;                                                                                \
    return tutti_compat::two_bytes(vendor##_cvt_##name##_to_fp8(lanes.x, saturation, format),                \
                                   vendor##_cvt_##name##_to_fp8(lanes.y, saturation, format));               \
  }

#define TUTTI_FLOAT8_CONVERSIONS(vendor)                                                                   \
  using vendor##_fp8_storage_t = unsigned char;                                                            \
  using vendor##_fp8x2_storage_t = unsigned short;                                                         \
  using vendor##_fp8x4_storage_t = unsigned;                                                               \
  TUTTI_FLOAT8_FROM(vendor, float, float, float, float2, float2)                                           \
  TUTTI_FLOAT8_FROM(vendor, double, double, double, double2, double2)                                      \
  TUTTI_FLOAT8_FROM(vendor, halfraw, __half_raw, __half, __half2_raw, __half2)                             \
  TUTTI_FLOAT8_FROM(vendor, bfloat16raw, vendor##_bfloat16_raw, vendor##_bfloat16, vendor##_bfloat162_raw, \
                    vendor##_bfloat162)                                                                    \
  inline __half_raw vendor##_cvt_fp8_to_halfraw(vendor##_fp8_storage_t bits,                               \
                                                vendor##_fp8_interpretation_t format) {                    \
    return tutti_compat::decode_float8(bits, format);                                                      \
  }                                                                                                        \
  inline __half2_raw vendor##_cvt_fp8x2_to_halfraw2(vendor##_fp8x2_storage_t bits,                         \
                                                    vendor##_fp8_interpretation_t format) {                \
    return __half2(tutti_compat::decode_float8(static_cast<std::uint8_t>(bits), format),                   \
                   tutti_compat::decode_float8(static_cast<std::uint8_t>(bits >> 8), format));             \
  }

#endif
