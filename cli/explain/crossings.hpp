// How many bytes of a call cross each kind of boundary.
#pragma once

#include "cli/check/report.hpp"

namespace tutti::cli {

// One row for each kind that the topology has. Where the chosen plan minds the domains of a host, each row
// also has the bytes of the same algorithm without them.
Json crossings_of(const ChosenPlan& chosen, const Scenario& scenario);
void print_crossings(const Json& crossings);

}  // namespace tutti::cli
