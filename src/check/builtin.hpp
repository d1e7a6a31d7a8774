// The proof of the built-in plans.
#pragma once

#include <optional>
#include <vector>

#include "algorithms/algorithms.hpp"
#include "check/checker.hpp"

namespace tutti::core {

struct Instance {
  const Algorithm* algorithm;
  Route route;
  int ranks;
  int root;

  // "reduce:two_shot/staged on 5 ranks with root 2"
  std::string describe() const;
  std::vector<Plan> plans() const;
};

// 1 to 16, and larger counts around powers of two up to the limit.
std::vector<int> proved_rank_counts();

// On every route, with every root up to 16 ranks and three roots beyond.
std::vector<Instance> instances_of(const Algorithm& algorithm, int ranks);

// Checks the steps, and that their cells fit the staging buffer at its smallest and its largest.
std::optional<Refutation> refute(const Instance& instance);

}  // namespace tutti::core
