#include "select/selector.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "select/cost_model.hpp"

namespace tutti::core {
namespace {

int widening_of(Demand demand) {
  return meaning_of(demand.collective).reduces ? widening_of(static_cast<tutti_type>(demand.type), demand.op)
                                               : 1;
}

bool depends_on_order(Demand demand) {
  return depends_on_order(static_cast<tutti_type>(demand.type), demand.op);
}

}  // namespace

std::vector<Selector::Entrant>& Selector::entrants(Demand demand, bool obeying) {
  std::vector<Entrant>& known = entrants_[{demand.collective, demand.root, widening_of(demand), obeying}];
  if (known.empty()) {
    std::vector<Entrant> found;
    const Preference wanted =
        obeying ? preferences_[static_cast<std::size_t>(demand.collective)] : Preference{};
    for (Contender& contender : shortlist(demand.collective, topology_, wanted))
      found.push_back({std::move(contender)});
    known = std::move(found);
  }
  return known;
}

void Selector::lower(Entrant& entrant, Demand demand, std::size_t bytes) const {
  std::optional<Schedule> schedule;
  for (const Route route : kRoutes) {
    const auto index = static_cast<std::size_t>(route);
    if (entrant.lowered[index] || (route == Route::window && !demand.has_windows) ||
        (route == Route::line && bytes > kLinePayload))
      continue;
    if (!schedule)
      schedule = entrant.contender.algorithm.schedule(demand.collective, topology_.cluster, demand.root);
    if (Lowering::supports(*schedule, route, topology_)) {
      const Lowering lowering(*schedule, route, topology_);
      entrant.candidates[index] = {
          lowering.outline(), traffic_of(lowering, widening_of(demand)), lowering.works_in_place(), {}};
    }
    entrant.lowered[index] = true;
  }
}

void Selector::build_plans(const Algorithm& algorithm, Candidate& candidate) const {
  const Schedule schedule =
      algorithm.schedule(candidate.outline.collective, topology_.cluster, candidate.outline.root);
  const Lowering lowering(schedule, candidate.outline.route, topology_);
  std::vector plans{lowering.plan_for(rank_, false)};
  if (lowering.has_in_place_variant()) plans.push_back(lowering.plan_for(rank_, true));
  candidate.plans = std::move(plans);
}

Choice Selector::cheapest(Demand demand, std::size_t bytes, Memory memory, bool obeying) {
  const Preference& preference = preferences_[static_cast<std::size_t>(demand.collective)];
  const bool wants_order = reproducible_ != Reproducible::off && depends_on_order(demand);
  const bool may_drop_order =
      obeying && !preference.levels.empty() && reproducible_ != Reproducible::insisted;
  Choice choice;
  Candidate* winner = nullptr;
  std::tuple<bool, bool, double> lowest;
  std::vector<Entrant>& field = entrants(demand, obeying);
  for (Entrant& entrant : field) {
    if (bytes < entrant.contender.least_bytes) continue;
    lower(entrant, demand, bytes);
    for (std::optional<Candidate>& lowered : entrant.candidates) {
      if (!lowered) continue;
      Candidate& candidate = *lowered;
      const Outline& outline = candidate.outline;
      const bool drops_order = wants_order && !outline.keeps_order;
      if ((drops_order && !may_drop_order) || (demand.uneven && outline.needs_even_counts)) continue;
      if (memory == Memory::any ? outline.route == Route::window
                                : memory == Memory::windows_in_place && !candidate.works_in_place)
        continue;
      const auto geometry = fit(outline, bytes, widening_of(demand), topology_);
      if (!geometry) continue;
      const std::tuple price(drops_order, preference.route && outline.route != *preference.route,
                             estimate_nanoseconds(outline, candidate.traffic, *geometry, topology_));
      if (winner != nullptr && price >= lowest) continue;
      std::tie(winner, lowest, choice.algorithm, choice.geometry) =
          std::tuple(&candidate, price, &entrant.contender.algorithm, *geometry);
      choice.tag = (&entrant - field.data()) * std::ssize(kRoutes) + static_cast<int>(outline.route);
    }
  }
  if (winner == nullptr || (memory != Memory::any && winner->outline.route != Route::window)) return {};
  if (winner->plans.empty()) build_plans(*choice.algorithm, *winner);
  choice.plan = &winner->plans.front();
  choice.plan_in_place = &winner->plans.back();
  return choice;
}

void Selector::explain_disobedience(Demand demand) {
  const std::string_view name = meaning_of(demand.collective).name;
  const auto drops_order = [](const Entrant& entrant) {
    const auto& staged = entrant.candidates[static_cast<std::size_t>(Route::staged)];
    return staged && !staged->outline.keeps_order;
  };
  if (reproducible_ != Reproducible::insisted || !std::ranges::any_of(entrants(demand, true), drops_order))
    log_.write(LogLevel::info, "the algorithm that is forced for {} does not suit this call, so another runs",
               name);
  else if (rank_ == 0 && !std::exchange(warned_, true))
    log_.write(LogLevel::warn,
               "the algorithm that is forced for {} would change the bits of a sum, so TUTTI_REPRODUCIBLE=1 "
               "overrules it",
               name);
}

Selection Selector::choose(Demand demand, std::size_t bytes) {
  Selection selection{cheapest(demand, bytes, Memory::any, true), {}, {}};
  const bool obeying = selection.staged.plan != nullptr;
  if (!obeying) {
    explain_disobedience(demand);
    selection.staged = cheapest(demand, bytes, Memory::any, false);
  }
  const std::string_view name = meaning_of(demand.collective).name;
  if (selection.staged.plan == nullptr)
    fail(TUTTI_UNSUPPORTED, "no plan for {} on {} ranks fits the staging memory; raise TUTTI_BUFFSIZE", name,
         topology_.ranks());
  if (demand.has_windows && !topology_.networked()) {
    selection.mapped = cheapest(demand, bytes, Memory::windows, obeying);
    selection.mapped_in_place = cheapest(demand, bytes, Memory::windows_in_place, obeying);
  }
  const Outline& outline = selection.staged.plan->outline;
  log_.write(LogLevel::debug, "{} with blocks of {} bytes uses {}/{} (slices: {}, rounds: {}){}", name, bytes,
             selection.staged.algorithm->name(), name_of(outline.route), outline.slices,
             selection.staged.geometry.rounds(),
             selection.mapped.plan == nullptr ? "" : ", or windows if it can");
  return selection;
}

}  // namespace tutti::core
