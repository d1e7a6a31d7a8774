#pragma once

#include <tutti/tutti.h>

#include "cli/bench/workload.hpp"

namespace tutti::cli {

// Makes the task's call through the public API, or throws.
void issue(tutti_comm* comm, const Task& task, const Workload& data, tutti_op op);

}  // namespace tutti::cli
