// The constants of the narrow formats, for the kernels of processors and of GPUs alike.
#pragma once

#include <bit>
#include <cstdint>

namespace tutti::core {

// A format with a narrower exponent than fp32. One without infinities spends only its last code on
// NaN, and saturates.
template <class Stored, int kExponent, bool kHasInfinity>
struct MinifloatBits {
  using Element = Stored;

  static constexpr int kBits = 8 * sizeof(Stored);
  static constexpr int kMantissa = kBits - 1 - kExponent;
  static constexpr int kBias = (1 << (kExponent - 1)) - 1;
  static constexpr int kMagnitude = (1 << (kBits - 1)) - 1;
  static constexpr int kSmallestNormal = 1 << kMantissa;
  static constexpr int kInfinity = kMagnitude >> kMantissa << kMantissa;
  static constexpr int kNan = kHasInfinity ? kInfinity | 1 << (kMantissa - 1) : kMagnitude;
  static constexpr int kOverflow = kHasInfinity ? kInfinity : kMagnitude - 1;
  static constexpr int kLargestFinite = kHasInfinity ? kInfinity - 1 : kMagnitude - 1;
  static constexpr int kDropped = 23 - kMantissa;
  static constexpr int kRebias = (127 - kBias) << 23;
  static constexpr float kSmallest = std::bit_cast<float>((128 - kBias - kMantissa) << 23);
  // Adding this number, whose last bit is worth kSmallest, makes the adder round a subnormal.
  static constexpr float kAnchor = kSmallest * (1 << 23);
};

using HalfBits = MinifloatBits<std::uint16_t, 5, true>;
// Only a name for the format, which has kernels of its own.
using BfloatBits = MinifloatBits<std::uint16_t, 8, true>;
using E4m3Bits = MinifloatBits<std::uint8_t, 4, false>;

// What the largest magnitude of a quantized group becomes, and the least that is assumed.
struct Int8Range {
  static constexpr float kLargest = 127;
  // Keeps the factor finite.
  static constexpr float kLeastMagnitude = 0x1p-100F;
};

struct Fp8Range {
  static constexpr float kLargest = 448;
  // DeepEP's floor, so that both give the same bytes.
  static constexpr float kLeastMagnitude = 1e-4F;
};

}  // namespace tutti::core
