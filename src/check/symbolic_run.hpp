#pragma once

#include "check/dataflow.hpp"

namespace tutti::core {

// Runs plans that obey the step rules once, in any order that flags and unbuffered messages allow.
// Throws a Refutation.
Imports run_symbolically(const RunContext& context, const Cluster& cluster, Expressions& expressions);

}  // namespace tutti::core
