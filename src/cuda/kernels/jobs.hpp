// The kernels by name, and the one argument that each takes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/operator.hpp"

#ifdef __CUDACC__
#define TUTTI_ANYWHERE __host__ __device__ __forceinline__
#else
#define TUTTI_ANYWHERE inline
#endif

// NOLINTBEGIN(*-avoid-c-arrays): the members of std::array are not device functions.
namespace tutti::core::cuda {

inline constexpr unsigned kThreadsPerBlock = 256;
// The widest load and store of a thread.
inline constexpr std::size_t kVectorBytes = 16;
// The sources of a reduction fit one page of commands, and its unfinished sums the registers.
inline constexpr int kMostSources = 64;

struct Source {
  const std::byte* data;
  // In the accumulator's type. Only premul_sum reads it.
  Scalar weight;
};

// Like Reduction: the order is fixed, and a destination may equal a source.
struct ReduceJob {
  std::byte* out;
  std::byte* second_out;
  std::size_t count;
  // A bit for each source that is a partial sum. Those have no weight, and are kept in the accumulator's
  // type.
  std::uint64_t partial_sources;
  int source_count;
  std::uint32_t divisor;
  Operator op;
  // Otherwise the result is a partial sum too.
  bool finishes;
  // All addresses are multiples of kVectorBytes.
  bool aligned;
  // A command ends after those that are used.
  Source sources[kMostSources];
};

struct Span {
  std::byte* to;
  // Null for zeros.
  const std::byte* from;
  std::size_t bytes;
};

struct GatherJob {
  const Span* spans;
  std::size_t count;
};

struct QuantizedRow {
  std::byte* to;
  float* scales;
  const std::byte* from;
};

// Like Quantization, for many rows.
struct QuantizeJob {
  const QuantizedRow* rows;
  std::size_t count;
  std::size_t columns;
  // All columns, or a multiple of a vector's.
  std::size_t group;
  bool to_fp8;
  bool power_of_two;
};

struct Term {
  const std::byte* row;
  float weight;
};

struct SummedRow {
  std::byte* out;
  std::uint32_t first_term;
  std::uint32_t end_of_terms;
};

// Like WeightedSum, for many rows.
struct WeightedSumJob {
  const SummedRow* rows;
  const Term* terms;
  std::size_t count;
  std::size_t columns;
};

}  // namespace tutti::core::cuda
// NOLINTEND(*-avoid-c-arrays)

// All but `run`, as KERNEL(name, job, body). A name ends in that of its element type.
#define TUTTI_FOR_EACH_KERNEL(KERNEL)                           \
  KERNEL(gather_u8, GatherJob, gather)                          \
  KERNEL(quantize_f16, QuantizeJob, quantize<Narrow<HalfBits>>) \
  KERNEL(quantize_bf16, QuantizeJob, quantize<Bfloat>)          \
  KERNEL(quantize_f32, QuantizeJob, quantize<Exact<float>>)     \
  KERNEL(weigh_f16, WeightedSumJob, weigh<Narrow<HalfBits>>)    \
  KERNEL(weigh_bf16, WeightedSumJob, weigh<Bfloat>)             \
  KERNEL(weigh_f32, WeightedSumJob, weigh<Exact<float>>)
