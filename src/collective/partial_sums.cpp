#include "collective/partial_sums.hpp"

#include <algorithm>
#include <bit>

#include "plan/plan.hpp"

namespace tutti::core {
namespace {

// Elements widened at a time. A few such strips stay in the first-level cache.
constexpr std::size_t kStrip = 1024;

Scalar one(tutti_type type) {
  if (type == TUTTI_F64) return std::bit_cast<Scalar>(1.0);
  return std::bit_cast<Scalar>(std::uint64_t{kTypes[type].integer ? 1 : std::bit_cast<std::uint32_t>(1.0F)});
}

}  // namespace

void PartialSums::reserve(std::size_t sources) {
  is_partial_.reserve(sources);
  weights_.reserve(sources);
  sources_.reserve(sources);
  strips_.reserve((sources + 1) * kStrip);
}

void PartialSums::reduce(Reduction job, Arithmetic arithmetic, std::span<const std::uint16_t> summands,
                         bool finishes) {
  const auto [type, whole_op, own_kernel] = arithmetic;
  if (own_kernel != nullptr) return own_kernel(job);
  if (whole_op == Operator::avg && kTypes[type].integer) {
    is_partial_.resize(summands.size());
    for (std::size_t index = 0; index < summands.size(); ++index)
      is_partial_[index] = summands[index] == kPartialSum;
    return kernels_.averages[type](job, is_partial_, finishes);
  }
  const bool divides = whole_op == Operator::avg || whole_op == Operator::wrapping_avg;
  const Operator op = divides && !finishes ? Operator::sum : whole_op;
  if (op == Operator::premul_sum) {
    weights_.assign(summands.size(), one(type));
    for (std::size_t index = 0; index < summands.size(); ++index)
      if (summands[index] != kPartialSum) weights_[index] = job.weights[summands[index]];
    job.weights = weights_.data();
  }
  widening_of(type, op) > 1 ? reduce_widened(job, type, op, summands, finishes)
                            : kernels_.reduce(type, op)(job);
}

void PartialSums::reduce_widened(const Reduction& job, tutti_type type, Operator op,
                                 std::span<const std::uint16_t> summands, bool finishes) {
  const Conversions& convert = kernels_.conversions[type];
  const std::size_t element = kTypes[type].size;
  sources_.resize(summands.size());
  strips_.resize(std::max(strips_.size(), (summands.size() + 1) * kStrip));
  const auto strip = [&](std::size_t index) {
    return reinterpret_cast<std::byte*>(&strips_[index * kStrip]);
  };

  for (std::size_t at = 0; at < job.bytes / element; at += kStrip) {
    const std::size_t count = std::min(kStrip, job.bytes / element - at);
    for (std::size_t index = 0; index < summands.size(); ++index) {
      const bool is_wide = summands[index] == kPartialSum;
      if (!is_wide) convert.widen(strip(index), job.sources[index] + at * element, count);
      sources_[index] = is_wide ? job.sources[index] + at * sizeof(float) : strip(index);
    }
    std::byte* const total = finishes ? strip(summands.size()) : job.out + at * sizeof(float);
    kernels_.reduce(TUTTI_F32, op)({.sources = sources_,
                                    .out = total,
                                    .bytes = count * sizeof(float),
                                    .weights = job.weights,
                                    .divisor = job.divisor});
    const std::size_t size = finishes ? element : sizeof(float);
    if (finishes) convert.narrow(job.out + at * size, total, count);
    if (job.second_out != nullptr)
      kernels_.copy(job.second_out + at * size, job.out + at * size, count * size);
  }
}

}  // namespace tutti::core
