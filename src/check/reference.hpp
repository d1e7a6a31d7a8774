// The arithmetic of reductions, one element at a time and sharing nothing with the kernels. The
// benchmark and the tests verify results against it.
#pragma once

#include <span>

#include "base/types.hpp"
#include "plan/cluster.hpp"

namespace tutti::core {

// Rounds to the nearest value, ties to even; an integer wraps.
Scalar encode(tutti_type type, double value);
double decode(tutti_type type, Scalar element);

// Only premul_sum reads `weights`, which have the weight_type. The operands of each of `hosts` are combined
// first; none means one host.
Scalar reduce_reference(tutti_type type, Operator op, std::span<const Scalar> operands,
                        std::span<const Scalar> weights = {}, const Groups& hosts = {});

}  // namespace tutti::core
