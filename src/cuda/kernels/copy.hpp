// Copies bytes in the widest accesses that the two addresses allow.
#pragma once

#include "cuda/kernels/block.hpp"

namespace tutti::core::cuda {

// The two addresses lie equally far past a multiple of kWidth.
template <int kWidth>
TUTTI_ANYWHERE void copy_in(const Span& span, std::size_t worker, std::size_t workers) {
  using Unit = Access<kWidth>;
  const std::size_t gap = -reinterpret_cast<std::uintptr_t>(span.to) % kWidth;
  const std::size_t head = gap < span.bytes ? gap : span.bytes;
  const std::size_t units = (span.bytes - head) / kWidth;
  const bool clears = span.from == nullptr;
  auto* const to = reinterpret_cast<Unit*>(span.to + head);
  const auto* const from = reinterpret_cast<const Unit*>(clears ? nullptr : span.from + head);
  TUTTI_ROLLED
  for (std::size_t first = worker; first < units; first += kLoadsAtOnce * workers) {
    Lanes<Unit, kLoadsAtOnce> values{};
    TUTTI_UNROLLED
    for (int index = 0; index < kLoadsAtOnce; ++index)
      if (!clears && first + index * workers < units) values.at[index] = from[first + index * workers];
    TUTTI_UNROLLED
    for (int index = 0; index < kLoadsAtOnce; ++index)
      if (first + index * workers < units) to[first + index * workers] = values.at[index];
  }
  TUTTI_ROLLED
  for (std::size_t edge = worker; edge < span.bytes - units * kWidth; edge += workers) {
    const std::size_t at = edge < head ? edge : edge + units * kWidth;
    span.to[at] = clears ? std::byte{} : span.from[at];
  }
}

// The share of one of `workers`.
TUTTI_ANYWHERE void copy_share(Span span, std::size_t worker, std::size_t workers) {
  const std::uintptr_t skew = span.from == nullptr ? 0
                                                   : reinterpret_cast<std::uintptr_t>(span.to) -
                                                         reinterpret_cast<std::uintptr_t>(span.from);
  if (skew % kVectorBytes == 0) return copy_in<kVectorBytes>(span, worker, workers);
  if (skew % 4 == 0) return copy_in<4>(span, worker, workers);
  if (skew % 2 == 0) return copy_in<2>(span, worker, workers);
  copy_in<1>(span, worker, workers);
}

}  // namespace tutti::core::cuda
