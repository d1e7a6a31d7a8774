// Turns the benchmark's flags into the rows of its table.
#pragma once

#include <string_view>
#include <vector>

#include "commands.hpp"
#include "measure/workload.hpp"

namespace tutti::cli {

bool names_operation(std::string_view word);
// These three refuse unknown names.
Task pick_operation(std::string_view wanted);
tutti_type pick_type(std::string_view wanted);
core::Operator pick_operator(std::string_view wanted);

// Whether the order of operands can change the result for any of its types and operators.
bool sweep_depends_on_order(const BenchOptions& options);
// Refuses unknown names, and sweeps that are empty, endless or larger than the host's memory.
std::vector<Task> plan_sweep(const BenchOptions& options, int ranks, int ranks_here);

// As nccl-tests spells them.
std::string_view type_label(const Task& task);
std::string_view op_label(const Task& task);

}  // namespace tutti::cli
