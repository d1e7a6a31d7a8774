#pragma once

#include "cli/check/report.hpp"

namespace tutti::cli {

// For each variable of ours, of NCCL's or of HCCL's that is set: what would differ in this call without it.
Json setting_effects_on(const ChosenPlan& chosen, const Scenario& scenario);

}  // namespace tutti::cli
