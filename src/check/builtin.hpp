// The proof of the built-in plans.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "algorithms/composition.hpp"
#include "check/plans.hpp"

namespace tutti::core {

struct Instance {
  Algorithm algorithm;
  Collective collective;
  int root;
  Plans plans;

  // "reduce:mesh+ring/staged in 2 slices on 2x2 with root 2"
  std::string describe() const;
};

// "one host of 5", "5 on a network", "2+3+3", "2x2 interleaved" or "2x2 without shared memory".
std::string describe(const Topology& topology);
// Of the first host, as in ", 2 sockets, 8 L3 caches".
std::string describe_domains(const Cluster& cluster);

// With and without shared memory.
std::vector<Topology> topologies_of(const Cluster& cluster);
// The same hosts and pods, with the ranks dealt to the hosts in turn.
Cluster interleave(const Cluster& cluster);
// Each host spreads its ranks evenly over so many sockets, nodes and caches.
Cluster with_domains(Cluster cluster, std::array<int, kDomainKinds.size()> counts);

// One family for each level.
using Combination = std::vector<const Family*>;

// For every number of levels that suits the cluster: each family on all levels, and each on one level with
// the mesh on the others. The smallest clusters get every pair too. A family that only repeats another's
// plans for the collective is left out.
std::vector<Combination> combinations_for(Collective collective, const Cluster& cluster);

// Visits each grouping and slicing on each route. Plain plans get every root up to 16 ranks and three beyond,
// and pipelined ones every root up to 4 ranks and one beyond.
void for_each_instance(const Combination& levels, Collective collective, const Topology& topology,
                       const std::function<void(const Instance&)>& visit);

struct ProofScope {
  Topology topology;
  // Empty means all of combinations_for(), which takes minutes for hundreds of ranks.
  Combination only{};
};

// What `tutti check` proves unless it is told otherwise.
std::vector<ProofScope> default_subjects();

}  // namespace tutti::core
