// Integer averages. No vector unit divides integers or adds 128 bits, so these loops are plain C++.
#include <algorithm>
#include <cstring>

#include "kernels/kernels.hpp"

namespace tutti::core {
namespace {

// Elements summed at a time, whose sums stay in the first-level cache.
constexpr std::size_t kAveragedStrip = 256;

template <class Stored, class Sum>
void add_strip(std::span<Sum> sums, const std::byte* source, std::size_t first) {
  for (std::size_t index = 0; index < sums.size(); ++index) {
    Stored value;
    std::memcpy(&value, source + (first + index) * sizeof value, sizeof value);
    sums[index] += value;
  }
}

template <class Stored>
void store_strip(const Reduction& job, const Stored* values, std::size_t first, std::size_t count) {
  for (std::byte* const out : {job.out, job.second_out})
    if (out != nullptr) std::memcpy(out + first * sizeof(Stored), values, count * sizeof(Stored));
}

template <class Element>
void average(const Reduction& job, const std::vector<bool>& partial, bool finishes) {
  using Sum = ExactSum<Element>;
  const std::size_t count = job.bytes / sizeof(Element);
  const auto divisor = static_cast<Sum>(job.divisor);
  std::array<Sum, kAveragedStrip> strip;
  std::array<Element, kAveragedStrip> means;
  for (std::size_t first = 0; first < count; first += kAveragedStrip) {
    const std::span<Sum> sums(strip.data(), std::min(kAveragedStrip, count - first));
    std::ranges::fill(sums, 0);
    for (std::size_t source = 0; source < job.sources.size(); ++source)
      (source < partial.size() && partial[source]
           ? add_strip<Sum, Sum>
           : add_strip<Element, Sum>)(sums, job.sources[source], first);
    if (finishes) {
      std::ranges::transform(sums, means.begin(),
                             [=](Sum sum) { return static_cast<Element>(sum / divisor); });
      store_strip(job, means.data(), first, sums.size());
    } else {
      store_strip(job, sums.data(), first, sums.size());
    }
  }
}

template <class Element, int kExponent, bool>
void add_type(Kernels& kernels, tutti_type type) {
  if constexpr (kExponent == 0) {
    kernels.averages[type] = average<Element>;
    kernels.set(type, Operator::avg, [](const Reduction& job) { average<Element>(job, {}, true); });
  }
}

}  // namespace

void add_average_kernels(Kernels& kernels) { TUTTI_FOR_EACH_TYPE(TUTTI_ADD_TYPE, kernels) }

}  // namespace tutti::core
