// An algorithm on one route, lowered for all ranks.
#pragma once

#include <functional>

#include "cli/check/scenario.hpp"

namespace tutti::cli {

struct PlanCandidate {
  // Equal for two that run the same steps under different names.
  std::uint64_t fingerprint() const;
  // Those that the call would run.
  std::span<const core::Plan> steps(const Scenario& scenario) const;

  std::string name;
  std::function<core::RankSchedule(int rank)> part_of;
  core::Plans plans;
  core::Traffic traffic;
  // None for a user's plan.
  std::optional<core::Algorithm> algorithm{};
};

// One for each route that it can take. Windows come only on request.
void for_each_route(const core::Algorithm& algorithm, core::Demand demand, const core::Topology& topology,
                    const std::function<void(PlanCandidate)>& visit);

// Why it cannot serve the call, or nothing.
std::string obstacle_to(const PlanCandidate& candidate, const Scenario& scenario);
// Whether it would break the promise of the same bits.
bool drops_order(const PlanCandidate& candidate, core::Demand demand, const core::Settings& settings);

// What the library would run.
struct ChosenPlan {
  PlanCandidate candidate;
  core::Geometry geometry;
  core::Authority authority;
  // Ranks sum in different orders.
  bool needs_exact_reduction = false;
};

// A plan file is proved first. Throws Refuted for that, and for a named algorithm that cannot serve the call.
ChosenPlan choose_plan(const Scenario& scenario);

}  // namespace tutti::cli
