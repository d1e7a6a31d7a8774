// How a stored element becomes a lane of the accumulator's type, and back. CUDA's own conversions are not
// used, so that a GPU runs the very arithmetic that is compared with the processor's kernels.
#pragma once

#include "cuda/kernels/block.hpp"
#include "kernels/minifloat.hpp"

namespace tutti::core::cuda {

inline constexpr std::uint32_t kSignBit = 0x80000000U;
inline constexpr std::uint32_t kInfinityBits = 0x7f800000U;
inline constexpr std::uint32_t kNanBits = 0x7fc00000U;

template <class Real>
TUTTI_ANYWHERE bool is_nan(Real value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

// Its own accumulator. Any NaN is stored as one positive quiet NaN.
template <class T>
struct Exact {
  using Element = T;
  using Lane = T;

  static TUTTI_ANYWHERE T widen(T value) { return value; }
  static TUTTI_ANYWHERE T narrow(T value) {
    if constexpr (std::is_same_v<T, float>)
      return is_nan(value) ? bits_as<float>(kNanBits) : value;
    else if constexpr (std::is_same_v<T, double>)
      return is_nan(value) ? bits_as<double>(std::uint64_t{0x7ff8} << 48) : value;
    else
      return value;
  }
};

struct Bfloat {
  using Element = std::uint16_t;
  using Lane = float;

  static TUTTI_ANYWHERE float widen(Element code) { return bits_as<float>(std::uint32_t{code} << 16); }
  static TUTTI_ANYWHERE Element narrow(float value) {
    const auto bits = bits_as<std::uint32_t>(Exact<float>::narrow(value));
    return static_cast<Element>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }
};

template <class Bits>
struct Narrow {
  using Element = typename Bits::Element;
  using Lane = float;

  static TUTTI_ANYWHERE float widen(Element stored) {
    const std::uint32_t code = stored & Bits::kMagnitude;
    std::uint32_t bits = code < Bits::kSmallestNormal
                             ? bits_as<std::uint32_t>(static_cast<float>(code) * Bits::kSmallest)
                             : (code << Bits::kDropped) + Bits::kRebias;
    if (code > Bits::kLargestFinite) bits |= kInfinityBits;
    return bits_as<float>(bits | (stored ^ code) << (32 - Bits::kBits));
  }

  static TUTTI_ANYWHERE Element narrow(float value) {
    const std::uint32_t sign = bits_as<std::uint32_t>(value) & kSignBit;
    const std::uint32_t bits = bits_as<std::uint32_t>(value) ^ sign;
    if (bits > kInfinityBits) return Bits::kNan;
    const float anchor = Bits::kAnchor;
    const std::uint32_t half_up = (1U << (Bits::kDropped - 1)) - 1 + (bits >> Bits::kDropped & 1);
    const std::uint32_t code =
        bits < Bits::kRebias + (1U << 23)
            ? bits_as<std::uint32_t>(bits_as<float>(bits) + anchor) - bits_as<std::uint32_t>(anchor)
            : (bits - Bits::kRebias + half_up) >> Bits::kDropped;
    return static_cast<Element>((code < Bits::kOverflow ? code : Bits::kOverflow) |
                                sign >> (32 - Bits::kBits));
  }
};

// The format of a row of TUTTI_FOR_EACH_TYPE.
template <class Stored, int kExponent, bool kHasInfinity,
          class Bits = MinifloatBits<Stored, kExponent, kHasInfinity>>
using FormatOf =
    std::conditional_t<kExponent == 0 || std::is_floating_point_v<Stored>, Exact<Stored>,
                       std::conditional_t<std::is_same_v<Bits, BfloatBits>, Bfloat, Narrow<Bits>>>;

template <class Format, int kCount>
TUTTI_ANYWHERE Lanes<typename Format::Lane, kCount> widened(
    const Lanes<typename Format::Element, kCount>& stored) {
  Lanes<typename Format::Lane, kCount> lanes;
  TUTTI_UNROLLED
  for (int lane = 0; lane < kCount; ++lane) lanes.at[lane] = Format::widen(stored.at[lane]);
  return lanes;
}

template <class Format, int kCount>
TUTTI_ANYWHERE Lanes<typename Format::Lane, kCount> load_widened(const std::byte* array, std::size_t first) {
  return widened<Format>(load<typename Format::Element, kCount>(array, first));
}

template <class Format, int kCount>
TUTTI_ANYWHERE Lanes<typename Format::Element, kCount> narrowed(
    const Lanes<typename Format::Lane, kCount>& lanes) {
  Lanes<typename Format::Element, kCount> stored;
  TUTTI_UNROLLED
  for (int lane = 0; lane < kCount; ++lane) stored.at[lane] = Format::narrow(lanes.at[lane]);
  return stored;
}

}  // namespace tutti::core::cuda
