// The one reduction loop. Highway includes this file once per instruction set.
//
// A Format says how stored elements become lanes of the accumulator type and back:
//   Element, Lane   the stored type and the accumulator type
//   kParts          how many accumulator vectors one stored vector fills
//   Single          a format of the same type with one part, for single elements
//   load<part>      reads one part
//   pack            rounds all parts into a stored vector
#if defined(TUTTI_KERNELS_REDUCE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TUTTI_KERNELS_REDUCE_INL
#undef TUTTI_KERNELS_REDUCE_INL
#else
#define TUTTI_KERNELS_REDUCE_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/float_mode.hpp"
#include "kernels/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <Operator kOp, class D, class V>
HWY_INLINE V extremum(D /*d*/, V a, V b) {
  if constexpr (std::is_integral_v<hn::TFromD<D>>) {
    return kOp == Operator::min ? hn::Min(a, b) : hn::Max(a, b);
  } else {
    // IEEE 754 minimum and maximum: a NaN wins, and -0 is below +0.
    const auto a_wins = kOp == Operator::min ? hn::Lt(a, b) : hn::Gt(a, b);
    const V tie = kOp == Operator::min ? hn::Or(a, b) : hn::And(a, b);
    return hn::IfThenElse(hn::Eq(a, b), tie, hn::IfThenElse(hn::Or(a_wins, hn::IsNaN(a)), a, b));
  }
}

template <Operator kOp, class D, class V>
HWY_INLINE V combine(D d, V a, V b) {
  if constexpr (kOp == Operator::prod)
    return hn::Mul(a, b);
  else if constexpr (kOp == Operator::min || kOp == Operator::max)
    return extremum<kOp>(d, a, b);
  else if constexpr (kOp == Operator::bit_and)
    return hn::And(a, b);
  else if constexpr (kOp == Operator::bit_or)
    return hn::Or(a, b);
  else if constexpr (kOp == Operator::bit_xor)
    return hn::Xor(a, b);
  else
    return hn::Add(a, b);
}

// `Element` tells whether an integer sum, which wraps alike for both, is signed.
template <class Element, class D, class V>
HWY_INLINE V divide(D d, V sum, std::size_t divisor) {
  using Lane = hn::TFromD<D>;
  if constexpr (std::is_floating_point_v<Lane>) {
    return hn::Div(sum, hn::Set(d, static_cast<Lane>(divisor)));
  } else {
    using Wide = std::conditional_t<std::is_signed_v<Element>, std::int64_t, std::uint64_t>;
    std::array<Lane, hn::MaxLanes(D())> lanes;
    hn::StoreU(sum, d, lanes.data());
    for (Lane& lane : lanes)
      lane = static_cast<Lane>(static_cast<Element>(lane) / static_cast<Wide>(divisor));
    return hn::LoadU(d, lanes.data());
  }
}

// Reduces whole vectors of D. kPair unrolls the commonest case, two sources.
template <class Format, Operator kOp, class D, bool kPair>
class Pass {
  using Element = typename Format::Element;
  using Lane = typename Format::Lane;
  using V = hn::Vec<D>;

 public:
  static constexpr std::size_t kStep = hn::MaxLanes(D()) * Format::kParts;

  HWY_INLINE explicit Pass(const Reduction& job)
      : sources_(job.sources),
        first_(sources_.front()),
        last_(sources_.back()),
        weights_(job.weights),
        divisor_(job.divisor) {}

  HWY_INLINE void run(const Reduction& job, std::size_t begin, std::size_t end) const {
    auto* const out = reinterpret_cast<Element*>(job.out);
    auto* const second_out = reinterpret_cast<Element*>(job.second_out);
    // Streaming stores exist only for 16 bytes and more.
    const bool streaming = kStep * sizeof(Element) >= 16 && job.streaming;
    for (std::size_t at = begin; at < end; at += kStep) {
      if constexpr (kPrefetches) {
        const std::size_t ahead = std::min(at * sizeof(Element) + kPrefetchDistance, job.bytes - 1);
        hwy::Prefetch(first_ + ahead);
        hwy::Prefetch(last_ + ahead);
      }
      const auto packed = result(at);
      const hn::DFromV<std::remove_const_t<decltype(packed)>> stored;
      using Stored = hn::TFromD<std::remove_const_t<decltype(stored)>>;
      if (HWY_UNLIKELY(streaming))
        hn::Stream(packed, stored, reinterpret_cast<Stored*>(out + at));
      else
        hn::StoreU(packed, stored, reinterpret_cast<Stored*>(out + at));
      if (second_out != nullptr) hn::StoreU(packed, stored, reinterpret_cast<Stored*>(second_out + at));
    }
  }

 private:
  // Conversions fill the processor's window with arithmetic, which leaves too few misses in flight.
  static constexpr bool kPrefetches = kPair && kStep > 1 && sizeof(Element) < sizeof(Lane);
  static constexpr std::size_t kPrefetchDistance = 16 * kCacheLine;
  // Sources that one turn of the tree's loop takes. For single elements more would only lengthen the build.
  static constexpr std::size_t kGroup = kStep > 1 ? 4 : 2;

  HWY_INLINE auto result(std::size_t at) const {
    if constexpr (Format::kParts == 1)
      return Format::pack(D(), total<0>(at));
    else if constexpr (kPair && kOp == Operator::sum && requires { Format::kHasQuickPairs; })
      return Format::pack_sum_of_two(D(), total<0>(at), total<1>(at));
    else
      return Format::pack(D(), total<0>(at), total<1>(at));
  }

  template <int kPart>
  HWY_INLINE V total(std::size_t at) const {
    V value;
    if constexpr (kPair)
      value = join(operand<kPart>(first_, 0, at), operand<kPart>(last_, 1, at));
    else
      value = tree<kPart>(at);
    if constexpr (kOp == Operator::avg || kOp == Operator::wrapping_avg)
      value = divide<Element>(D(), value, divisor_);
    return value;
  }

  // Counts in binary: `pending` holds one finished subtree per set bit of the groups seen so far.
  template <int kPart>
  HWY_INLINE V tree(std::size_t at) const {
    // NOLINTNEXTLINE(*-avoid-c-arrays): on Arm, the constructor of std::array lacks the vectors' target.
    V pending[std::bit_width(unsigned{kMaxRanks})];
    std::size_t depth = 0;
    for (std::size_t next = 0;; next += kGroup) {
      V value = pair<kPart>(next, at);
      if constexpr (kGroup == 4)
        if (next + 2 < sources_.size()) value = join(value, pair<kPart>(next + 2, at));
      const bool last = next + kGroup >= sources_.size();
      const std::size_t keep = last ? 0 : depth - static_cast<std::size_t>(std::countr_one(next / kGroup));
      while (depth > keep) value = join(pending[--depth], value);
      if (last) return value;
      pending[depth++] = value;
    }
  }

  // An integer in a wider lane gets bits above its own, which only change bits that are dropped.
  HWY_INLINE Lane weight_of(std::size_t index) const {
    Lane weight;
    std::memcpy(&weight, weights_[index].bytes.data(), sizeof weight);
    return weight;
  }

  // The last one may lack its second half.
  template <int kPart>
  HWY_INLINE V pair(std::size_t first, std::size_t at) const {
    const V value = operand<kPart>(sources_[first], first, at);
    return first + 1 < sources_.size() ? join(value, operand<kPart>(sources_[first + 1], first + 1, at))
                                       : value;
  }

  template <int kPart>
  HWY_INLINE V operand(const std::byte* source, std::size_t index, std::size_t at) const {
    const V value = Format::template load<kPart>(D(), reinterpret_cast<const Element*>(source) + at);
    if constexpr (kOp == Operator::premul_sum)
      return hn::Mul(value, hn::Set(D(), weight_of(index)));
    else
      return value;
  }

  static HWY_INLINE V join(V a, V b) { return combine<kOp>(D(), a, b); }

  std::span<const std::byte* const> sources_;
  const std::byte* first_;
  const std::byte* last_;
  const Scalar* weights_;
  std::size_t divisor_;
};

template <class Format, Operator kOp>
HWY_NOINLINE void reduce_elements(const Reduction& job, std::size_t begin, std::size_t end) {
  using One = hn::CappedTag<typename Format::Lane, 1>;
  if (job.sources.size() == 2)
    Pass<typename Format::Single, kOp, One, true>(job).run(job, begin, end);
  else
    Pass<typename Format::Single, kOp, One, false>(job).run(job, begin, end);
}

template <class Format, Operator kOp>
HWY_NOINLINE void reduce_vectors(const Reduction& job, std::size_t count) {
  using Element = typename Format::Element;
  using Full = hn::ScalableTag<typename Format::Lane>;
  constexpr std::size_t kStep = Pass<Format, kOp, Full, false>::kStep;

  // Streaming stores need an aligned address.
  const std::size_t to_aligned = (0 - reinterpret_cast<std::uintptr_t>(job.out)) / sizeof(Element) % kStep;
  const std::size_t begin = job.streaming ? to_aligned : 0;
  const std::size_t end = begin + (count - begin) / kStep * kStep;
  if (begin != 0) reduce_elements<Format, kOp>(job, 0, begin);
  if (job.sources.size() == 2)
    Pass<Format, kOp, Full, true>(job).run(job, begin, end);
  else
    Pass<Format, kOp, Full, false>(job).run(job, begin, end);
  if (end != count) reduce_elements<Format, kOp>(job, end, count);
  if (job.streaming) hwy::FlushStream();
}

struct NoFloatMode {};
template <class Lane>
using FloatModeFor = std::conditional_t<std::is_floating_point_v<Lane>, StandardFloatMode, NoFloatMode>;

template <class Format, Operator kOp>
void reduce(const Reduction& job) {
  using Element = typename Format::Element;
  using Lane = typename Format::Lane;
  [[maybe_unused]] const FloatModeFor<Lane> mode;

  const std::size_t count = job.bytes / sizeof(Element);
  if (count < hn::Lanes(hn::ScalableTag<Lane>()) * Format::kParts)
    reduce_elements<Format, kOp>(job, 0, count);
  else
    reduce_vectors<Format, kOp>(job, count);
}

template <class Format>
void short_sum(std::byte* out, const std::byte* first, const std::byte* second, std::size_t bytes) {
  using Single = typename Format::Single;
  using Element = typename Single::Element;
  const hn::CappedTag<typename Single::Lane, 1> d;
  [[maybe_unused]] const FloatModeFor<typename Single::Lane> mode;
  if (bytes == 0) __builtin_unreachable();
  for (std::size_t at = 0; at < bytes; at += sizeof(Element)) {
    const auto sum = hn::Add(Single::template load<0>(d, reinterpret_cast<const Element*>(first + at)),
                             Single::template load<0>(d, reinterpret_cast<const Element*>(second + at)));
    const auto packed = Single::pack(d, sum);
    const hn::DFromV<std::remove_const_t<decltype(packed)>> stored;
    hn::StoreU(packed, stored,
               reinterpret_cast<hn::TFromD<std::remove_const_t<decltype(stored)>>*>(out + at));
  }
}

template <class Format, Operator... kOps>
void add_reductions(Kernels& kernels, tutti_type type) {
  (kernels.set(type, kOps, reduce<Format, kOps>), ...);
  if constexpr (((kOps == Operator::sum) || ...)) kernels.short_sums[type] = short_sum<Format>;
}

}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
