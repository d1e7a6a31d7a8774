#pragma once

#include "check/checker.hpp"
#include "plan/lowering.hpp"

namespace tutti::core {

// The plans of all ranks, by rank.
struct Plans {
  Topology topology;
  std::vector<Plan> separate;
  // Empty unless ranks that work in place run other steps.
  std::vector<Plan> variant;
  bool works_in_place = false;

  const Outline& outline() const { return separate.front().outline; }
  std::span<const Plan> in_place() const {
    if (!works_in_place) return {};
    return variant.empty() ? separate : variant;
  }
};

// Refuses at once plans that would be too large to prove.
Plans plans_of_all(const Lowered& lowered);
Plans lower_for_all(const Schedule& schedule, Route route, const Topology& topology);

// Checks the steps, that binding keeps them, and that their cells and spares fit any staging memory.
std::optional<Refutation> refute(const Plans& plans, Exactness exactness = Exactness::rounded);

}  // namespace tutti::core
