/* Converts between the bits of a narrow float and the processor's numbers. Each conversion rounds once. */
#ifndef TUTTI_COMPAT_FLOAT_FORMATS_H
#define TUTTI_COMPAT_FLOAT_FORMATS_H

#include <tutti_compat/rounding.h>

#include <cstdint>
#include <type_traits>

namespace tutti_compat {

enum class Specials {
  kIeee,
  kNanIsAllOnes,    // and there is no infinity
  kNanIsMinusZero,  // likewise; AMD calls it FNUZ
};

template <int kExponentBits, int kFractionBits, Specials kSpecials = Specials::kIeee>
struct FloatFormat {
  using Bits =
      typename std::conditional<(kExponentBits + kFractionBits < 8), std::uint8_t, std::uint16_t>::type;

  static constexpr bool kIeee = kSpecials == Specials::kIeee;
  static constexpr bool kSignedZero = kSpecials != Specials::kNanIsMinusZero;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - (kSignedZero ? 1 : 0);
  static constexpr unsigned kSign = 1U << (kExponentBits + kFractionBits);
  static constexpr unsigned kSmallestNormal = 1U << kFractionBits;
  static constexpr unsigned kNan = kSignedZero ? kSign - 1 : kSign;
  static constexpr unsigned kLargest = (kIeee ? kSign - kSmallestNormal : kNan) - 1;

  static float decode(Bits bits) {
    const std::uint32_t size = bits & (kSign - 1);
    std::uint32_t wide = size << (23 - kFractionBits);
    if (kExponentBits < 8) {
      if (size > kLargest || bits == kNan)
        wide = kIeee && size == kLargest + 1 ? 0x7f800000 : 0x7fffffff;
      else if (size >= kSmallestNormal)
        wide += std::uint32_t{127 - kBias} << 23;
      else
        wide = same_bits<std::uint32_t>(
            static_cast<float>(size) *
            same_bits<float>(static_cast<std::uint32_t>(128 - kBias - kFractionBits) << 23));
    }
    return same_bits<float>(wide | (bits & kSign) << (31 - kExponentBits - kFractionBits));
  }

  static Bits encode(float value, Rounding rounding, bool saturate) {
    return narrow<8, 23>(same_bits<std::uint32_t>(value), rounding, saturate);
  }

  static Bits encode(double value, Rounding rounding, bool saturate) {
    return narrow<11, 52>(same_bits<std::uint64_t>(value), rounding, saturate);
  }

  template <class Integer, typename std::enable_if<std::is_integral<Integer>::value, int>::type = 0>
  static Bits encode(Integer value, Rounding rounding, bool saturate) {
    static_assert(sizeof value <= 8, "the vendors convert no wider integers");
    const bool negative = std::is_signed<Integer>::value && static_cast<std::int64_t>(value) < 0;
    std::uint64_t size = negative ? 0 - static_cast<std::uint64_t>(value) : static_cast<std::uint64_t>(value);
    // One sticky bit stands for those that a double would round away.
    if (size >> 53 != 0) size = (size | ((size & 0x7ff) + 0x7ff)) & ~std::uint64_t{0x7ff};
    return encode(negative ? -static_cast<double>(size) : static_cast<double>(size), rounding, saturate);
  }

 private:
  template <int kWideExponentBits, int kWideFractionBits, class Wide>
  static Bits narrow(Wide bits, Rounding rounding, bool saturate) {
    constexpr Wide kUnit = Wide{1} << kWideFractionBits;
    constexpr Wide kWideSign = kUnit << kWideExponentBits;
    constexpr Wide kInfinity = kWideSign - kUnit;
    constexpr int kBiasGap = (1 << (kWideExponentBits - 1)) - 1 - kBias;
    const bool negative = bits >= kWideSign;
    const Wide size = bits & (kWideSign - 1);
    if (size > kInfinity) return kNan;

    // With the exponent left above the fraction, a carry out of the fraction raises it.
    Wide scaled = size - kBiasGap * kUnit;
    int shift = kWideFractionBits - kFractionBits;
    const int exponent = static_cast<int>(size >> kWideFractionBits);
    if (kBiasGap > 0 && exponent <= kBiasGap) {
      const int missing = kBiasGap + 1 - exponent;
      scaled = exponent == 0 ? size : kUnit | (size & (kUnit - 1));
      shift += missing < kFractionBits + 2 ? missing : kFractionBits + 2;
    }
    const Wide dropped = (Wide{1} << shift) - 1;
    const bool nearest = rounding == Rounding::kNearest;
    const bool outward = rounding == (negative ? Rounding::kDown : Rounding::kUp);
    Wide result = (scaled + (nearest ? dropped / 2 + (scaled >> shift & 1) : outward ? dropped : 0)) >> shift;
    if (result > kLargest)
      result = kLargest + (!saturate && (nearest || outward || size == kInfinity) ? 1 : 0);
    return static_cast<Bits>(negative && (kSignedZero || result != 0) ? result | kSign : result);
  }
};

}  // namespace tutti_compat

#endif
