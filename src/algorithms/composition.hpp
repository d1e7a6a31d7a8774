// Builds any collective from one family for each level.
//
// Reduce-scatters climb from the hosts to the cluster, and all-gathers come back down. Above the lowest
// level, a team is the ranks that stand for the same slice in their groups. Slices are cut so finely that
// every group divides them evenly, which balances hosts of unequal size (AHC).
#pragma once

#include <string>
#include <vector>

#include "algorithms/families.hpp"
#include "algorithms/levels.hpp"
#include "plan/plan.hpp"

namespace tutti::core {

// How many pieces a pipelined algorithm keeps in flight.
inline constexpr int kPipelineDepth = 4;

struct Algorithm {
  // Lowest first, as Levels counts them.
  std::vector<const Family*> levels;
  // How many of the lowest levels slice the buffers.
  int sliced_levels = 0;
  // Each piece of a round starts one phase after the one before, so that the levels overlap.
  int pieces = 1;

  bool operator==(const Algorithm&) const = default;
  // "mesh+ring/pipelined"
  std::string name() const;
  // What TUTTI_ALGO needs to run just this: "mesh+ring/pipelined/sliced=2/staged".
  std::string spelling(Collective collective, Route route) const;
  Schedule schedule(Collective collective, const Cluster& cluster, int root) const;
};

// One algorithm for each way of slicing that the families allow.
std::vector<Algorithm> slicings(const std::vector<const Family*>& levels, Collective collective,
                                const Cluster& cluster);

}  // namespace tutti::core
