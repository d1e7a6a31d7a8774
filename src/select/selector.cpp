#include "select/selector.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "select/cost_model.hpp"

namespace tutti::core {

std::vector<Selector::Candidate>& Selector::candidates(Collective collective) {
  const auto index = static_cast<std::size_t>(collective);
  if (!candidates_[index].empty()) return candidates_[index];

  std::vector<Candidate> found;
  const std::string_view wanted = preferences_[index].algorithm;
  for (const Algorithm& algorithm : algorithms()) {
    if (algorithm.collective != collective || (!wanted.empty() && algorithm.name != wanted)) continue;
    const Schedule schedule = algorithm.schedule(topology_.ranks, 0);
    for (const Route route : kRoutes) {
      if (!Lowering::supports(schedule, route)) continue;
      const Lowering lowering(schedule, route);
      found.push_back({&algorithm, lowering.outline(), lowering.traffic(), {}});
    }
  }
  return candidates_[index] = std::move(found);
}

Choice Selector::adopt(Candidate& candidate, int root, const Geometry& geometry) const {
  const Route route = candidate.outline.route;
  if (!candidate.plans.contains(root))
    candidate.plans.emplace(
        root, Lowering(candidate.algorithm->schedule(topology_.ranks, root), route).plan_for(rank_));
  const auto tag =
      (candidate.algorithm - algorithms().data()) * std::ssize(kRoutes) + static_cast<int>(route);
  return {&candidate.plans.at(root), candidate.algorithm, geometry, static_cast<std::uint32_t>(tag)};
}

Selection Selector::choose(Collective collective, int root, std::size_t bytes) {
  const auto wanted_route = preferences_[static_cast<std::size_t>(collective)].route;
  const auto best = [&](auto allowed) {
    Candidate* winner = nullptr;
    Geometry geometry;
    std::pair<bool, double> lowest;
    for (Candidate& candidate : candidates(collective)) {
      const auto fitted = fit(candidate.outline, bytes, topology_);
      if (!fitted || !allowed(*candidate.algorithm, candidate.outline.route)) continue;
      const std::pair price(wanted_route && candidate.outline.route != *wanted_route,
                            estimate_nanoseconds(candidate.outline, candidate.traffic, *fitted, topology_));
      if (winner == nullptr || price < lowest)
        std::tie(winner, geometry, lowest) = std::tuple(&candidate, *fitted, price);
    }
    if (winner == nullptr) fail(TUTTI_INTERNAL_ERROR, "no plan fits {}", meaning_of(collective).name);
    return adopt(*winner, root, geometry);
  };
  const auto if_mapped = [](const Choice& choice) {
    return choice.plan->outline.route == Route::window ? choice : Choice{};
  };

  const Selection selection{best([](const Algorithm&, Route route) { return route != Route::window; }),
                            if_mapped(best([](const Algorithm&, Route) { return true; })),
                            if_mapped(best([](const Algorithm& algorithm, Route route) {
                              return algorithm.works_in_place(route);
                            }))};
  log_.write(LogLevel::debug, "{} with blocks of {} bytes uses {}/{} in {} rounds{}",
             meaning_of(collective).name, bytes, selection.staged.algorithm->name,
             name_of(selection.staged.plan->outline.route), selection.staged.geometry.rounds(),
             selection.mapped.plan == nullptr ? "" : ", or windows if it can");
  return selection;
}

}  // namespace tutti::core
