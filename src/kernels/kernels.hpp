// The loops that touch payload bytes, built for several instruction sets and chosen at run time.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/types.hpp"

namespace tutti::core {

// Combines the sources element by element, in one pass. The order is fixed: n operands are split at
// the largest power of two below n. A destination may equal a source but not overlap one otherwise.
struct Reduction {
  std::span<const std::byte* const> sources;
  std::byte* out = nullptr;
  std::byte* second_out = nullptr;
  std::size_t bytes = 0;
  // One per source, of the weight_type. Only premul_sum reads them.
  const Scalar* weights = nullptr;
  // Only the averages read it: how many inputs have gone into the sources.
  std::uint32_t divisor = 1;
  // Write `out` past the cache.
  bool streaming = false;
};

using ReduceKernel = void (*)(const Reduction&);
// For one element or a few, whose sum takes less time than describing a Reduction.
using ShortSumKernel = void (*)(std::byte* out, const std::byte* first, const std::byte* second,
                                std::size_t bytes);
// A step of an integer average, whose `bytes` count elements. A source that is partial holds an ExactSum for
// each, and so does the output unless the step finishes.
using AverageKernel = void (*)(const Reduction&, const std::vector<bool>& partial, bool finishes);
using CopyKernel = void (*)(std::byte* to, const std::byte* from, std::size_t bytes);

// Between a narrow float and fp32, for `count` elements.
struct Conversions {
  using Kernel = void (*)(std::byte* to, const std::byte* from, std::size_t count);
  Kernel widen = nullptr;
  Kernel narrow = nullptr;
};

// The sum of weights[i] * rows[i], from zero and in that order, in fp32 with no fused steps. It rounds once.
// `out` may be one of the rows.
struct WeightedSum {
  std::span<const std::byte* const> rows;
  const float* weights;
  std::byte* out;
  std::size_t count;
};

// Each `group` elements get a scale, and become one byte each. A group that is not finite gets the scale NaN.
struct Quantization {
  std::byte* to;
  float* scales;
  const std::byte* from;
  std::size_t count;
  std::size_t group;
  bool power_of_two;
};

struct RowKernels {
  void (*weighted_sum)(const WeightedSum&) = nullptr;
  void (*to_int8)(const Quantization&) = nullptr;
  void (*to_fp8)(const Quantization&) = nullptr;
};

struct Kernels {
  CopyKernel copy = nullptr;
  // For sources that are in no cache.
  CopyKernel copy_from_memory = nullptr;
  CopyKernel streaming_copy = nullptr;
  // Null where the operator does not apply to the type.
  std::array<std::array<ReduceKernel, kOperatorNames.size()>, kTypes.size()> reductions{};
  std::array<ShortSumKernel, kTypes.size()> short_sums{};
  std::array<Conversions, kTypes.size()> conversions{};
  // For the integers.
  std::array<AverageKernel, kTypes.size()> averages{};
  // For f32, bf16 and f16.
  std::array<RowKernels, kTypes.size()> rows{};
  const char* instruction_set = "";

  ReduceKernel reduce(tutti_type type, Operator op) const {
    return reductions[type][static_cast<std::size_t>(op)];
  }
  void set(tutti_type type, Operator op, ReduceKernel kernel) {
    reductions[type][static_cast<std::size_t>(op)] = kernel;
  }
};

// They decide which copy is fastest. Every choice is right on every processor.
struct CopyTraits {
  bool is_amd = false;
  bool has_fast_string_moves = false;
};
CopyTraits copy_traits_of_this_processor();

// For TUTTI_FOR_EACH_TYPE. Each file of kernels has its own add_type, which skips the types of the others.
#define TUTTI_ADD_TYPE(kernels, constant, name, label, ...) add_type<__VA_ARGS__>(kernels, constant);

void add_copy_kernels(Kernels& kernels, CopyTraits traits);
void add_integer_kernels(Kernels& kernels);
void add_average_kernels(Kernels& kernels);
void add_float_kernels(Kernels& kernels);

// The kernels of the best instruction set that Highway allows at this moment.
inline Kernels load_kernels(CopyTraits traits = copy_traits_of_this_processor()) {
  Kernels kernels;
  add_copy_kernels(kernels, traits);
  add_integer_kernels(kernels);
  add_average_kernels(kernels);
  add_float_kernels(kernels);
  return kernels;
}

inline const Kernels& best_kernels() {
  static const Kernels kernels = load_kernels();
  return kernels;
}

}  // namespace tutti::core
