// Every format packs any NaN as one positive quiet NaN, since processors differ in which they keep.
#include <limits>

#include "kernels/kernels.hpp"
#include "kernels/minifloat.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/floats.cpp"
#include <hwy/foreach_target.h>

#include "kernels/reduce-inl.hpp"
#include "kernels/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {

template <class D, class V>
HWY_INLINE V pin_nan(D d, V value) {
  return hn::IfThenElse(hn::IsNaN(value), hn::Set(d, std::numeric_limits<hn::TFromD<D>>::quiet_NaN()), value);
}

template <class Real>
struct Native {
  using Element = Real;
  using Lane = Real;
  using Single = Native;
  static constexpr int kParts = 1;

  template <int, class D>
  static HWY_INLINE auto load(D d, const Element* from) {
    return hn::LoadU(d, from);
  }
  template <class D, class V>
  static HWY_INLINE V pack(D d, V value) {
    return pin_nan(d, value);
  }
};

// Highway's own conversion to bf16 truncates, so both formats round to nearest even themselves.
struct Bfloat {
  using Element = std::uint16_t;
  using Lane = float;
  using Single = Bfloat;
  static constexpr int kParts = 1;

  template <int, class D>
  static HWY_INLINE auto load(D d, const Element* from) {
    const auto bits = hn::PromoteTo(hn::RebindToUnsigned<D>(), hn::LoadU(hn::Rebind<Element, D>(), from));
    return hn::BitCast(d, hn::ShiftLeft<16>(bits));
  }
  template <class D, class V>
  static HWY_INLINE auto pack(D d, V value) {
    const hn::RebindToUnsigned<D> words;
    const auto bits = hn::BitCast(words, pin_nan(d, value));
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(words, 0x7fff)), odd));
    return hn::DemoteTo(hn::Rebind<Element, D>(), hn::BitCast(hn::RebindToSigned<D>(), rounded));
  }
};

#if HWY_TARGET == HWY_SCALAR
using BfloatPairs = Bfloat;
#else
// Even and odd elements stay in their 32-bit lanes, which spares the shuffle unit.
struct BfloatPairs {
  using Element = std::uint16_t;
  using Lane = float;
  using Single = Bfloat;
  static constexpr int kParts = 2;
  static constexpr std::uint32_t kUpperHalf = 0xffff0000;
  static constexpr std::int16_t kInfinity = 0x7f80;
  static constexpr Element kQuietNan = 0x7fc0;

  template <int kPart, class D>
  static HWY_INLINE auto load(D d, const Element* from) {
    const hn::RebindToUnsigned<D> words;
    const auto pairs = hn::BitCast(words, hn::LoadU(hn::Repartition<Element, D>(), from));
    return hn::BitCast(d, kPart == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(words, kUpperHalf)));
  }
  template <class D, class V>
  static HWY_INLINE auto pack(D /*d*/, V even, V odd) {
    const hn::RebindToUnsigned<D> words;
    const hn::Repartition<Element, D> halves;
    const hn::Repartition<std::int16_t, D> signed_halves;
    const auto even_bits = hn::BitCast(words, even);
    const auto odd_bits = hn::BitCast(words, odd);
    const auto kept =
        hn::OddEven(hn::BitCast(halves, odd_bits), hn::BitCast(halves, hn::ShiftRight<16>(even_bits)));
    const auto dropped =
        hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<16>(odd_bits)), hn::BitCast(halves, even_bits));
    // Rounds up above one half, and the kept part's last bit lifts an exact half above it.
    const auto one = hn::Set(halves, 1);
    const auto carry = hn::ShiftRight<15>(hn::SaturatedSub(hn::OrAnd(dropped, kept, one), one));
    const auto magnitude = hn::BitCast(signed_halves, hn::And(kept, hn::Set(halves, 0x7fff)));
    const auto is_nan = hn::RebindMask(halves, hn::Gt(magnitude, hn::Set(signed_halves, kInfinity)));
    return hn::IfThenElse(is_nan, hn::Set(halves, kQuietNan), hn::Add(kept, carry));
  }
};
#endif

template <class Bits>
struct Minifloat {
  using Element = typename Bits::Element;
  using Lane = float;
  using Single = Minifloat;
  static constexpr int kParts = 1;

  template <int, class D>
  static HWY_INLINE auto load(D d, const Element* from) {
    const hn::RebindToSigned<D> words;
    const auto bits = hn::PromoteTo(words, hn::LoadU(hn::Rebind<Element, D>(), from));
    const auto code = hn::And(bits, hn::Set(words, Bits::kMagnitude));
    const auto normal = hn::Add(hn::ShiftLeft<Bits::kDropped>(code), hn::Set(words, Bits::kRebias));
    const auto subnormal = hn::BitCast(words, hn::Mul(hn::ConvertTo(d, code), hn::Set(d, Bits::kSmallest)));
    const auto finite =
        hn::IfThenElse(hn::Lt(code, hn::Set(words, Bits::kSmallestNormal)), subnormal, normal);
    const auto special =
        hn::IfThenElseZero(hn::Gt(code, hn::Set(words, Bits::kLargestFinite)), hn::Set(words, 0xff << 23));
    const auto sign = hn::ShiftLeft<32 - Bits::kBits>(hn::Xor(bits, code));
    return hn::BitCast(d, hn::Or(hn::Or(finite, special), sign));
  }

  template <class D, class V>
  static HWY_INLINE auto pack(D d, V value) {
    const hn::RebindToSigned<D> words;
    const V magnitude = hn::Abs(value);
    const auto bits = hn::BitCast(words, magnitude);
    const auto odd = hn::And(hn::ShiftRight<Bits::kDropped>(bits), hn::Set(words, 1));
    const auto nudged =
        hn::Add(hn::Add(bits, hn::Set(words, (1 << (Bits::kDropped - 1)) - 1 - Bits::kRebias)), odd);
    const auto normal = hn::Min(hn::ShiftRight<Bits::kDropped>(nudged), hn::Set(words, Bits::kOverflow));
    const V anchor = hn::Set(d, Bits::kAnchor);
    const auto subnormal =
        hn::Sub(hn::BitCast(words, hn::Add(magnitude, anchor)), hn::BitCast(words, anchor));
    const auto code =
        hn::IfThenElse(hn::Lt(bits, hn::Set(words, Bits::kRebias + (1 << 23))), subnormal, normal);
    const auto sign =
        hn::And(hn::ShiftRight<31>(hn::BitCast(words, value)), hn::Set(words, Bits::kMagnitude + 1));
    const auto is_nan = hn::RebindMask(words, hn::IsNaN(value));
    return hn::DemoteTo(hn::Rebind<Element, D>(),
                        hn::IfThenElse(is_nan, hn::Set(words, Bits::kNan), hn::Or(code, sign)));
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// F16C converts exactly; Highway's emulation on other targets does not.
struct Half {
  using Element = hwy::float16_t;
  using Lane = float;
  using Single = Half;
  static constexpr int kParts = 1;

  template <int, class D>
  static HWY_INLINE auto load(D d, const Element* from) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<Element, D>(), from));
  }
  template <class D, class V>
  static HWY_INLINE auto pack(D d, V value) {
    return hn::BitCast(hn::Rebind<std::uint16_t, D>(),
                       hn::DemoteTo(hn::Rebind<Element, D>(), pin_nan(d, value)));
  }
};

// An fp8 code with zeros after it is a half, so F16C does most of the work, and the rest takes lanes of only
// 16 bits. That half is an e4m3's value over 256, which sums, averages and extrema need not undo.
template <class Bits, bool kKeepsScale>
struct Fp8 {
  using Element = std::uint8_t;
  using Lane = float;
  using Single = Minifloat<Bits>;
  static constexpr int kParts = 2;
  static constexpr bool kHasQuickPairs = true;

  template <int kPart, class D>
  static HWY_INLINE auto load(D d, const Element* from) {
    const hn::Repartition<std::int16_t, D> halves;
    const auto codes =
        hn::LoadU(hn::Rebind<std::int8_t, decltype(halves)>(), reinterpret_cast<const std::int8_t*>(from));
    auto bits = hn::ShiftLeft<kDropped>(hn::PromoteTo(halves, codes));
    if constexpr (kIsE4m3) {
      // The top bit of the exponent holds a copy of the sign. It becomes the carry that only a NaN has.
      constexpr std::int16_t kTopBit = 0x4000;
      bits = hn::AndNot(hn::Set(halves, kTopBit), bits);
      bits = hn::OrAnd(bits, hn::Add(bits, hn::Set(halves, 1 << kDropped)), hn::Set(halves, kTopBit));
    }
    const hn::Half<decltype(halves)> half;
    const auto part = kPart == 0 ? hn::LowerHalf(half, bits) : hn::UpperHalf(half, bits);
    const auto value = hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), part));
    return kScales ? hn::Mul(value, hn::Set(d, kScale)) : value;
  }

  template <class D, class V>
  static HWY_INLINE auto pack(D d, V first, V second) {
    return pack_sum_of_two(d, round_to_odd(d, first), round_to_odd(d, second));
  }
  // A half has over twice the digits of an fp8, so rounding such a sum twice gives what rounding it once
  // would.
  template <class D, class V>
  static HWY_INLINE auto pack_sum_of_two(D d, V first, V second) {
    const hn::Repartition<std::int16_t, D> halves;
    const hn::RebindToUnsigned<decltype(halves)> words;
    const auto bits = hn::Combine(halves, to_half(d, second), to_half(d, first));
    const auto magnitude = hn::And(bits, hn::Set(halves, 0x7fff));
    const auto finite = hn::BitCast(words, hn::Min(magnitude, hn::Set(halves, Bits::kOverflow << kDropped)));
    const auto odd = hn::And(hn::ShiftRight<kDropped>(finite), hn::Set(words, 1));
    const auto code =
        hn::ShiftRight<kDropped>(hn::Add(hn::Add(finite, hn::Set(words, (1 << (kDropped - 1)) - 1)), odd));
    const auto with_sign = hn::OrAnd(code, hn::ShiftRight<8>(hn::BitCast(words, bits)), hn::Set(words, 0x80));
    return hn::DemoteTo(hn::Rebind<Element, decltype(halves)>(),
                        hn::IfThenElse(hn::Gt(magnitude, hn::Set(halves, HalfBits::kInfinity)),
                                       hn::Set(halves, Bits::kNan), hn::BitCast(halves, with_sign)));
  }

 private:
  static constexpr int kDropped = HalfBits::kMantissa - Bits::kMantissa;
  static constexpr bool kIsE4m3 = std::is_same_v<Bits, E4m3Bits>;
  static constexpr bool kScales = kIsE4m3 && !kKeepsScale;
  static constexpr float kScale = 256;

  // Keeps two more digits than an fp8 has, of which the last says whether any were lost. A half holds that
  // exactly, unless it is too small to matter.
  template <class D, class V>
  static HWY_INLINE V round_to_odd(D d, V value) {
    const hn::RebindToUnsigned<D> words;
    const auto lost = hn::Set(words, (1U << (Bits::kDropped - 2)) - 1);
    const auto bits = hn::BitCast(words, value);
    return hn::BitCast(d, hn::AndNot(lost, hn::Or(bits, hn::Add(hn::And(bits, lost), lost))));
  }

  template <class D, class V>
  static HWY_INLINE auto to_half(D d, V value) {
    const V scaled = kScales ? hn::Mul(value, hn::Set(d, 1 / kScale)) : value;
    return hn::BitCast(hn::Rebind<std::int16_t, D>(), hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), scaled));
  }
};
#else
using Half = Minifloat<HalfBits>;
template <class Bits, bool>
using Fp8 = Minifloat<Bits>;
#endif

struct Fp8Codes : Minifloat<E4m3Bits>, Fp8Range {};

template <class Format>
void widen(std::byte* to, const std::byte* from, std::size_t count) {
  const StandardFloatMode mode;
  for_each_vector(count, [=](auto d, std::size_t at) HWY_ATTR {
    const auto* elements = reinterpret_cast<const typename Format::Element*>(from);
    hn::StoreU(Format::template load<0>(d, elements + at), d, reinterpret_cast<float*>(to) + at);
  });
}

template <class Format>
void narrow(std::byte* to, const std::byte* from, std::size_t count) {
  const StandardFloatMode mode;
  for_each_vector(count, [=](auto d, std::size_t at) HWY_ATTR {
    store_packed(Format::pack(d, hn::LoadU(d, reinterpret_cast<const float*>(from) + at)), to, at);
  });
}

template <class Stored, int kExponent, bool kHasInfinity>
static void add_type(Kernels& kernels, tutti_type type) {
  if constexpr (kExponent != 0) {
    using enum Operator;
    using Bits = MinifloatBits<Stored, kExponent, kHasInfinity>;
    using Narrow = std::conditional_t<
        std::is_same_v<Bits, HalfBits>, Half,
        std::conditional_t<std::is_same_v<Bits, BfloatBits>, BfloatPairs, Fp8<Bits, false>>>;
    using Format = std::conditional_t<std::is_floating_point_v<Stored>, Native<Stored>, Narrow>;
    add_reductions<std::conditional_t<sizeof(Stored) == 1, Fp8<Bits, true>, Format>, sum, min, max, avg>(
        kernels, type);
    add_reductions<Format, prod, premul_sum>(kernels, type);
    if constexpr (sizeof(Stored) < sizeof(float))
      kernels.conversions[type] = {widen<typename Format::Single>, narrow<typename Format::Single>};
  }
}

template <class Format>
RowKernels row_kernels() {
  using Single = typename Format::Single;
  return {weighted_sum<Format>, quantize<Single, Int8Codes>, quantize<Single, Fp8Codes>};
}

void add_floats(Kernels& kernels) {
  kernels.rows[TUTTI_F16] = row_kernels<Half>();
  kernels.rows[TUTTI_BF16] = row_kernels<BfloatPairs>();
  kernels.rows[TUTTI_F32] = row_kernels<Native<float>>();
  TUTTI_FOR_EACH_TYPE(TUTTI_ADD_TYPE, kernels)
}

}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {
HWY_EXPORT(add_floats);
void add_float_kernels(Kernels& kernels) { HWY_DYNAMIC_DISPATCH(add_floats)(kernels); }
}  // namespace tutti::core
#endif
