// One family for each level, and the choices that go with them.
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
  // Lowest first, as Levels names them.
  std::vector<const Family*> levels;
  // How many of the lowest levels slice the buffers.
  int sliced_levels = 0;
  // Each piece of a round starts one phase after the one before, so that the levels overlap.
  int pieces = 1;
  // The family of the hosts works on each level of their domains.
  Grouping grouping = Grouping::hosts;
  // Between NUMA nodes, a block with one reader is staged on the reader's node.
  bool pushes = false;

  bool operator==(const Algorithm&) const = default;

  // "mesh+ring/domains/pipelined"
  std::string name() const;
  // What TUTTI_ALGO needs to run just this: "mesh+ring/pipelined/sliced=2/staged".
  std::string spelling(Collective collective, Route route) const;
  Levels levels_on(const Cluster& cluster) const {
    return {cluster, static_cast<int>(levels.size()), grouping};
  }
};

// One algorithm for each way of slicing that the families allow.
std::vector<Algorithm> slicings(const std::vector<const Family*>& families, Collective collective,
                                const Levels& levels);

// Those that give an algorithm of so many named levels different groups. The first is Grouping::hosts.
std::vector<Grouping> groupings_of(const Cluster& cluster, int named);

}  // namespace tutti::core
