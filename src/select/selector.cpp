#include "select/selector.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "select/cost_model.hpp"

namespace tutti::core {

void Selector::adopt(std::shared_ptr<const ProvedPlan> plan) {
  entrants_.clear();
  remembered_.fill({});
  if (!plan) return adopted_.clear();
  const std::pair key(plan->schedule().collective(), plan->schedule().root());
  adopted_[key] = std::move(plan);
}

std::vector<Selector::Wish> Selector::wishes(Demand demand, std::size_t bytes) const {
  std::vector<Wish> list;
  if (const auto plan = adopted_.find({demand.collective, demand.root}); plan != adopted_.end())
    list.push_back({Authority::adopted_plan, nullptr, plan->second.get()});
  if (const Preference& forced = preferences_[static_cast<std::size_t>(demand.collective)]; !forced.is_open())
    list.push_back({Authority::setting, &forced});
  if (const Preference* tuned =
          tuning_ && !demand.on_device ? tuning_->find(demand.collective, bytes) : nullptr)
    list.push_back({Authority::tuning_table, tuned});
  list.push_back({Authority::cost_model});
  return list;
}

std::vector<Selector::Entrant>& Selector::entrants(Demand demand, Wish wish) {
  const void* const source =
      wish.adopted != nullptr ? static_cast<const void*>(wish.adopted) : wish.preference;
  std::vector<Entrant>& known = entrants_[{demand.collective, demand.root, widening_of(demand), source}];
  if (!known.empty()) return known;
  if (wish.adopted != nullptr) return known = {entrant_for(*wish.adopted, demand)};
  std::vector<Entrant> found;
  for (Contender& contender :
       shortlist(demand.collective, topology_, wish.preference != nullptr ? *wish.preference : Preference{}))
    found.push_back({std::move(contender)});
  return known = std::move(found);
}

// Its steps are the very ones that were proved.
Selector::Entrant Selector::entrant_for(const ProvedPlan& adopted, Demand demand) const {
  Entrant entrant;
  entrant.lowered.fill(true);
  for (const Route route : kRoutes) {
    const Plans* const proved = adopted.on(route);
    if (proved == nullptr) continue;
    const int rank = std::max(rank_, 0);
    std::vector plans{proved->separate[rank]};
    if (proved->works_in_place) plans.push_back(proved->in_place()[rank]);
    entrant.candidates[static_cast<std::size_t>(route)] = {
        proved->outline(), traffic_of(Lowering(adopted.schedule(), route, topology_), widening_of(demand)),
        proved->works_in_place, std::move(plans)};
  }
  return entrant;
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
  if (rank_ == TUTTI_NO_RANK) return candidate.plans.push_back({candidate.outline, {}, {}, {}});
  const Schedule schedule =
      algorithm.schedule(candidate.outline.collective, topology_.cluster, candidate.outline.root);
  const Lowering lowering(schedule, candidate.outline.route, topology_);
  std::vector plans{lowering.plan_for(rank_, false)};
  if (lowering.has_in_place_variant()) plans.push_back(lowering.plan_for(rank_, true));
  candidate.plans = std::move(plans);
}

Choice Selector::cheapest(Demand demand, std::size_t bytes, Memory memory, Wish wish) {
  const bool wants_order = reproducible_ != Reproducible::off && depends_on_order(demand);
  const bool is_forced =
      wish.adopted != nullptr || (wish.authority == Authority::setting && !wish.preference->levels.empty());
  const bool may_drop_order = is_forced && reproducible_ != Reproducible::insisted;
  const Topology& machine = demand.on_device ? device_topology_ : topology_;
  Choice choice;
  Candidate* winner = nullptr;
  std::tuple<bool, bool, double> lowest;
  std::vector<Entrant>& field = entrants(demand, wish);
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
      // A flag lies in host memory.
      if (demand.on_device && outline.route == Route::line && meaning_of(demand.collective).moves_data())
        continue;
      const auto geometry = fit(outline, bytes, widening_of(demand), machine);
      if (!geometry) continue;
      const std::tuple price(
          drops_order,
          wish.preference != nullptr && outline.route != wish.preference->route.value_or(outline.route),
          estimate_nanoseconds(outline, candidate.traffic, *geometry, machine));
      if (winner != nullptr && price >= lowest) continue;
      std::tie(winner, lowest, choice.algorithm, choice.geometry) =
          std::tuple(&candidate, price, &entrant.contender.algorithm, *geometry);
      choice.tag = (&entrant - field.data()) * std::ssize(kRoutes) + static_cast<int>(outline.route);
    }
  }
  if (winner == nullptr || (memory != Memory::any && winner->outline.route != Route::window)) return {};
  if (winner->plans.empty()) build_plans(*choice.algorithm, *winner);
  choice.plan = &winner->plans.front();
  if (wish.adopted == nullptr || winner->works_in_place) choice.plan_in_place = &winner->plans.back();
  if (wish.adopted != nullptr) choice.algorithm = nullptr;
  return choice;
}

void Selector::explain_disobedience(Demand demand, Wish wish) {
  const std::string_view name = meaning_of(demand.collective).name;
  const auto drops_order = [](const Entrant& entrant) {
    const auto& staged = entrant.candidates[static_cast<std::size_t>(Route::staged)];
    return staged && !staged->outline.keeps_order;
  };
  if (reproducible_ != Reproducible::insisted || !std::ranges::any_of(entrants(demand, wish), drops_order))
    log_.write(LogLevel::info, "the algorithm that is forced for {} does not suit this call, so another runs",
               name);
  else if (rank_ == 0 && !std::exchange(warned_, true))
    log_.write(LogLevel::warn,
               "the algorithm that is forced for {} would change the bits of a sum, so TUTTI_REPRODUCIBLE=1 "
               "overrules it",
               name);
}

bool Selector::serves(const ProvedPlan& adopted, Demand demand) {
  if (!adopted.order_fault() || !depends_on_order(demand)) return true;
  if (rank_ == 0 && !std::exchange(warned_of_plan_, true))
    log_.write(LogLevel::warn,
               "the plan '{}' sums in another order on each rank, so it serves only integers, min and max; "
               "other calls get a built-in plan",
               adopted.name());
  return false;
}

Selection Selector::choose(Demand demand, std::size_t bytes) {
  Selection selection;
  Wish heard{};
  for (const Wish wish : wishes(demand, bytes)) {
    if (wish.adopted != nullptr && !serves(*wish.adopted, demand)) continue;
    heard = wish;
    selection.staged = cheapest(demand, bytes, Memory::any, wish);
    if (selection.staged.plan != nullptr) break;
    if (wish.authority >= Authority::setting) explain_disobedience(demand, wish);
  }
  selection.authority = heard.authority;
  const std::string_view name = meaning_of(demand.collective).name;
  if (selection.staged.plan == nullptr)
    fail(TUTTI_UNSUPPORTED, "no plan for {} on {} ranks fits the staging memory; raise TUTTI_BUFFSIZE", name,
         topology_.ranks());
  if (demand.has_windows && !topology_.networked()) {
    // A table is measured without windows.
    if (heard.authority == Authority::tuning_table) heard = {Authority::cost_model};
    selection.mapped = cheapest(demand, bytes, Memory::windows, heard);
    selection.mapped_in_place = cheapest(demand, bytes, Memory::windows_in_place, heard);
  }
  const Outline& outline = selection.staged.plan->outline;
  if (lost_order_notice_ && selection.authority == Authority::setting &&
      reproducible_ == Reproducible::by_default && depends_on_order(demand) && !outline.keeps_order)
    std::exchange(lost_order_notice_, nullptr)(demand.collective);
  log_.write(LogLevel::debug, "{} with blocks of {} bytes uses {}/{} (slices: {}, rounds: {}){}", name, bytes,
             heard.adopted != nullptr ? heard.adopted->name() : selection.staged.algorithm->name(),
             name_of(outline.route), outline.slices, selection.staged.geometry.rounds(),
             selection.mapped.plan == nullptr ? "" : ", or windows if it can");
  return selection;
}

}  // namespace tutti::core
