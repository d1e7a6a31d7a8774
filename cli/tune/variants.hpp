// The environments that a sweep tries.
#pragma once

#include <map>

#include "cli/tune/tune.hpp"

namespace tutti::cli {

using Assignments = std::map<std::string, std::string>;

struct Variant {
  std::string name;
  // With the baseline's.
  Assignments variables;
};

// The baseline comes first, then each named set, crossed with all points of the grids.
std::vector<Variant> variants_of(const SweepOptions& options);

// "A=1 B='x y'"
std::string shell_assignments(const Assignments& variables);

}  // namespace tutti::cli
