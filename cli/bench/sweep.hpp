// Turns the benchmark's flags into the rows of its table.
#pragma once

#include <vector>

#include "cli/bench/bench.hpp"
#include "cli/bench/workload.hpp"

namespace tutti::cli {

// Whether the order of operands can change the result for any of its types and operators.
bool sweep_depends_on_order(const BenchOptions& options);
// Refuses unknown names, and sweeps that are empty, endless or larger than the host's memory.
std::vector<Task> plan_sweep(const BenchOptions& options, int ranks, int ranks_here);

}  // namespace tutti::cli
