#pragma once

#include "workbench/census.hpp"

namespace tutti::cli {

// For each variable of ours, of NCCL's or of HCCL's that is set: what would differ in this call without it.
Json influences_on(const Pick& pick, const Scenario& scenario);

}  // namespace tutti::cli
