// A plan in a few lines however many ranks it has: what each level does, and which ranks do the same.
#pragma once

#include "cli/check/report.hpp"
#include "cli/explain/explain.hpp"

namespace tutti::cli {

// "levels", "roles", and as "ranks" the peers of those ranks that the options ask for, or else of the busiest
// rank of each role. Two ranks have the same role if both or neither is the root, and if on each level both
// send to none, one or several peers, and likewise receive.
Json levels_and_roles_of(const ChosenPlan& chosen, const Scenario& scenario, const ExplainOptions& options);
void print_levels_and_roles(const Json& report);

}  // namespace tutti::cli
