// The algorithms that are worth pricing on a topology.
#pragma once

#include <vector>

#include "algorithms/composition.hpp"
#include "plan/topology.hpp"
#include "select/preference.hpp"

namespace tutti::core {

struct ShortlistEntry {
  Algorithm algorithm;
  std::shared_ptr<const Levels> levels;
  // It cannot win for shorter blocks, so they never pay for building it.
  std::size_t least_bytes = 0;
};

// Those that obey `preference` in all but the route.
std::vector<ShortlistEntry> shortlist(Collective collective, const Topology& topology,
                                      const Preference& preference);

// The open shortlist, and then every other family on the levels that need not be a mesh.
std::vector<Algorithm> all_rivals(Collective collective, const Topology& topology);

}  // namespace tutti::core
