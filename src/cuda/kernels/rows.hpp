// The bodies that move, quantize and weigh the rows of tokens. A block takes one row at a time.
#pragma once

#include <cmath>

#include "cuda/kernels/copy.hpp"
#include "cuda/kernels/formats.hpp"

namespace tutti::core::cuda {

TUTTI_ANYWHERE void gather(const GatherJob& job, const Block& block) {
  for (std::size_t index = block.index; index < job.count; index += block.blocks)
    block.each_thread([&](unsigned thread) { copy_share(job.spans[index], thread, block.threads); });
}

struct Scale {
  TUTTI_ANYWHERE Scale(const QuantizeJob& job, int largest_bits) {
    const float top = job.to_fp8 ? Fp8Range::kLargest : Int8Range::kLargest;
    const float least = job.to_fp8 ? Fp8Range::kLeastMagnitude : Int8Range::kLeastMagnitude;
    const float largest = bits_as<float>(largest_bits) < least ? least : bits_as<float>(largest_bits);
    constexpr std::uint32_t kMantissa = (1U << 23) - 1;
    value = largest / top;
    if (job.power_of_two) value = bits_as<float>((bits_as<std::uint32_t>(value) + kMantissa) & ~kMantissa);
    factor = job.power_of_two ? 1 / value : top / largest;
    if (static_cast<std::uint32_t>(largest_bits) >= kInfinityBits) value = bits_as<float>(kNanBits);
  }

  TUTTI_ANYWHERE std::uint8_t code_of(float element, bool to_fp8) const {
    if (is_nan(value)) return 0;
    return to_fp8 ? Narrow<E4m3Bits>::narrow(element * factor)
                  : static_cast<std::uint8_t>(static_cast<int>(rintf(element * factor)));
  }

  float value;
  float factor;
};

// Quantizes as many groups of a row as the block has shared words.
template <class Format>
TUTTI_ANYWHERE void quantize_tile(const QuantizeJob& job, const Block& block, const QuantizedRow& row,
                                  std::size_t columns) {
  const auto group = static_cast<unsigned>(job.group);
  const auto each_vector = [&](auto visit) {
    block.each_thread([&](unsigned thread) {
      for_share<typename Format::Element>(columns, is_aligned(row.from) && is_aligned(row.to), thread,
                                          block.threads, [&](auto width, std::size_t first) {
                                            visit(
                                                load_widened<Format, decltype(width)::value>(row.from, first),
                                                static_cast<unsigned>(first));
                                          });
    });
  };
  block.each_thread([&](unsigned thread) {
    for (unsigned word = thread; word < kSharedWords; word += block.threads) block.shared[word] = 0;
  });
  // As integers, magnitudes keep their order and NaN is the largest.
  each_vector([&]<int kCount>(const Lanes<float, kCount>& values, unsigned first) {
    int most = 0;
    TUTTI_UNROLLED
    for (int lane = 0; lane < kCount; ++lane) {
      const auto magnitude = static_cast<int>(bits_as<std::uint32_t>(values.at[lane]) & ~kSignBit);
      most = magnitude > most ? magnitude : most;
    }
    block.raise_shared(first / group, most);
  });
  each_vector([&]<int kCount>(const Lanes<float, kCount>& values, unsigned first) {
    const Scale scale(job, block.shared[first / group]);
    Lanes<std::uint8_t, kCount> codes;
    TUTTI_UNROLLED
    for (int lane = 0; lane < kCount; ++lane) codes.at[lane] = scale.code_of(values.at[lane], job.to_fp8);
    store(codes, row.to, first);
    if (first % group == 0) row.scales[first / group] = scale.value;
  });
}

template <class Format>
TUTTI_ANYWHERE void quantize(const QuantizeJob& job, const Block& block) {
  const std::size_t tile = job.group * kSharedWords;
  for (std::size_t index = block.index; index < job.count; index += block.blocks) {
    QuantizedRow row = job.rows[index];
    for (std::size_t first = 0; first < job.columns; first += tile, row.scales += kSharedWords)
      quantize_tile<Format>(job, block,
                            {row.to + first, row.scales, row.from + first * sizeof(typename Format::Element)},
                            job.columns - first < tile ? job.columns - first : tile);
  }
}

template <class Format>
TUTTI_ANYWHERE void weigh(const WeightedSumJob& job, const Block& block) {
  for (std::size_t index = block.index; index < job.count; index += block.blocks) {
    const SummedRow row = job.rows[index];
    bool aligned = is_aligned(row.out);
    for (std::uint32_t term = row.first_term; term < row.end_of_terms; ++term)
      aligned = aligned && is_aligned(job.terms[term].row);
    const auto sum = [&](auto width, std::size_t first) {
      constexpr int kCount = decltype(width)::value;
      Lanes<float, kCount> total{};
      for (std::uint32_t next = row.first_term; next < row.end_of_terms; ++next) {
        const Term term = job.terms[next];
        const auto values = load_widened<Format, kCount>(term.row, first);
        TUTTI_UNROLLED
        for (int lane = 0; lane < kCount; ++lane) total.at[lane] += term.weight * values.at[lane];
      }
      store(narrowed<Format>(total), row.out, first);
    };
    block.each_thread([&](unsigned thread) {
      for_share<typename Format::Element>(job.columns, aligned, thread, block.threads, sum);
    });
  }
}

}  // namespace tutti::core::cuda
