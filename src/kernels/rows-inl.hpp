// The loops over a token's row, for the formats of reduce-inl.hpp. Highway includes this file once per
// instruction set.
#if defined(TUTTI_KERNELS_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TUTTI_KERNELS_ROWS_INL
#undef TUTTI_KERNELS_ROWS_INL
#else
#define TUTTI_KERNELS_ROWS_INL
#endif

#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/minifloat.hpp"
#include "kernels/reduce-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {

// Calls `visit` with the tag of a whole vector, and at the end with that of one lane.
template <class Visit>
HWY_INLINE void for_each_vector(std::size_t count, Visit visit) {
  const hn::ScalableTag<float> full;
  std::size_t at = 0;
  for (; at + hn::Lanes(full) <= count; at += hn::Lanes(full)) visit(full, at);
  for (; at < count; ++at) visit(hn::CappedTag<float, 1>(), at);
}

template <class Packed>
HWY_INLINE void store_packed(Packed packed, std::byte* to, std::size_t at) {
  using Stored = hn::DFromV<Packed>;
  hn::StoreU(packed, Stored(), reinterpret_cast<hn::TFromD<Stored>*>(to) + at);
}

// The running sum of one stored vector.
template <class Format, class D>
class ColumnSum {
 public:
  static constexpr std::size_t kElements = hn::MaxLanes(D()) * Format::kParts;

  HWY_INLINE ColumnSum() : first_(hn::Zero(D())), second_(hn::Zero(D())) {}

  HWY_INLINE void add(hn::Vec<D> weight, const typename Format::Element* from) {
    first_ = hn::Add(first_, hn::Mul(weight, Format::template load<0>(D(), from)));
    if constexpr (Format::kParts == 2)
      second_ = hn::Add(second_, hn::Mul(weight, Format::template load<1>(D(), from)));
  }
  HWY_INLINE void store(std::byte* out, std::size_t at) const {
    if constexpr (Format::kParts == 2)
      store_packed(Format::pack(D(), first_, second_), out, at);
    else
      store_packed(Format::pack(D(), first_), out, at);
  }

 private:
  hn::Vec<D> first_;
  hn::Vec<D> second_;
};

// The sums are arguments and no array, which the compiler would keep in memory.
template <class Format, class D, class... Sums>
HWY_INLINE void weigh_columns(const WeightedSum& job, std::size_t at, Sums... sums) {
  using Element = typename Format::Element;
  constexpr std::size_t kElements = ColumnSum<Format, D>::kElements;
  // The rows are too short, and too many, for the processor to see each as a stream in time.
  constexpr std::size_t kPrefetchDistance = 8 * kCacheLine;
  for (std::size_t row = 0; row < job.rows.size(); ++row) {
    const auto weight = hn::Set(D(), job.weights[row]);
    const Element* from = reinterpret_cast<const Element*>(job.rows[row]) + at;
    for (std::size_t ahead = 0; ahead < sizeof...(sums) * kElements * sizeof(Element); ahead += kCacheLine)
      hwy::Prefetch(reinterpret_cast<const std::byte*>(from) + kPrefetchDistance + ahead);
    ((sums.add(weight, from), from += kElements), ...);
  }
  ((sums.store(job.out, at), at += kElements), ...);
}

template <class Format>
void weighted_sum(const WeightedSum& given) {
  using Full = hn::ScalableTag<float>;
  using One = hn::CappedTag<float, 1>;
  using Sum = ColumnSum<Format, Full>;
  const StandardFloatMode mode;
  const WeightedSum job = given;
  std::size_t at = 0;
  // An addition takes several cycles, so four sums advance side by side.
  for (; at + 4 * Sum::kElements <= job.count; at += 4 * Sum::kElements)
    weigh_columns<Format, Full>(job, at, Sum(), Sum(), Sum(), Sum());
  for (; at < job.count; ++at)
    weigh_columns<typename Format::Single, One>(job, at, ColumnSum<typename Format::Single, One>());
}

// As integers, magnitudes keep their order and NaN is the largest.
template <class Format>
HWY_INLINE float largest_magnitude(const typename Format::Element* from, std::size_t count) {
  const hn::ScalableTag<std::int32_t> words;
  auto most = hn::Zero(words);
  std::int32_t most_of_rest = 0;
  for_each_vector(count, [&](auto d, std::size_t at) HWY_ATTR {
    const auto bits =
        hn::BitCast(hn::RebindToSigned<decltype(d)>(), hn::Abs(Format::template load<0>(d, from + at)));
    if constexpr (hn::MaxLanes(decltype(d)()) > 1)
      most = hn::Max(most, bits);
    else
      most_of_rest = std::max(most_of_rest, hn::GetLane(bits));
  });
  return std::bit_cast<float>(std::max(most_of_rest, hn::GetLane(hn::MaxOfLanes(words, most))));
}

struct Int8Codes : Int8Range {
  template <class D, class V>
  static HWY_INLINE auto pack(D /*d*/, V value) {
    return hn::DemoteTo(hn::Rebind<std::int8_t, D>(), hn::NearestInt(value));
  }
};

template <class Format, class Codes>
void quantize(const Quantization& job) {
  const StandardFloatMode mode;
  for (std::size_t first = 0; first < job.count; first += job.group) {
    const auto* const from = reinterpret_cast<const typename Format::Element*>(job.from) + first;
    std::byte* const to = job.to + first;
    const std::size_t count = std::min(job.group, job.count - first);
    const float largest = std::max(largest_magnitude<Format>(from, count), Codes::kLeastMagnitude);
    float& scale = job.scales[first / job.group];
    if (!std::isfinite(largest)) {
      scale = std::numeric_limits<float>::quiet_NaN();
      std::memset(to, 0, count);
      continue;
    }
    scale = largest / Codes::kLargest;
    constexpr std::uint32_t kMantissa = (1U << 23) - 1;
    if (job.power_of_two)
      scale = std::bit_cast<float>((std::bit_cast<std::uint32_t>(scale) + kMantissa) & ~kMantissa);
    const float factor = job.power_of_two ? 1 / scale : Codes::kLargest / largest;
    for_each_vector(count, [=](auto d, std::size_t at) HWY_ATTR {
      store_packed(Codes::pack(d, hn::Mul(Format::template load<0>(d, from + at), hn::Set(d, factor))), to,
                   at);
    });
  }
}

}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
