// Reductions of less than all inputs, and of their results. They give the bits that one pass over all inputs
// would: nothing is rounded or averaged before the last step.
#pragma once

#include <span>
#include <vector>

#include "kernels/kernels.hpp"
#include "plan/cursor.hpp"

namespace tutti::core {

class PartialSums {
 public:
  explicit PartialSums(const Kernels& kernels) : kernels_(kernels) {}

  // After this, a reduction of so many sources allocates nothing.
  void reserve(std::size_t sources);
  // `job` counts the bytes of elements and has its weights by rank. `summands` is as in a plan.
  void reduce(Reduction job, Arithmetic arithmetic, std::span<const std::uint16_t> summands, bool finishes);

 private:
  void reduce_widened(const Reduction& job, tutti_type type, Operator op,
                      std::span<const std::uint16_t> summands, bool finishes);

  const Kernels& kernels_;
  std::vector<bool> is_partial_;
  std::vector<Scalar> weights_;
  std::vector<const std::byte*> sources_;
  std::vector<float> strips_;
};

}  // namespace tutti::core
