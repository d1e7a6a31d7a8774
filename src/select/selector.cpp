#include "select/selector.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace tutti::core {

void Selector::adopt(std::shared_ptr<const ProvedPlan> plan) {
  lowered_.clear();
  cache_.clear();
  has_adopted_plans_.store(plan != nullptr, std::memory_order_release);
  if (!plan) return adopted_.clear();
  const std::pair key(plan->schedule().collective(), plan->schedule().root());
  adopted_[key] = std::move(plan);
}

std::vector<Selector::Constraint> Selector::constraints(Demand demand, std::size_t bytes) const {
  std::vector<Constraint> list;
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

std::vector<Selector::LoweredAlgorithm>& Selector::algorithms_for(Demand demand, Constraint constraint) {
  const void* const source =
      constraint.adopted != nullptr ? static_cast<const void*>(constraint.adopted) : constraint.preference;
  std::vector<LoweredAlgorithm>& known =
      lowered_[{demand.collective, demand.root, widening_of(demand), source}];
  if (!known.empty()) return known;
  if (constraint.adopted != nullptr) return known = {lower_adopted(*constraint.adopted, demand)};
  std::vector<LoweredAlgorithm> found;
  for (ShortlistEntry& listed :
       shortlist(demand.collective, topology_,
                 constraint.preference != nullptr ? *constraint.preference : Preference{}))
    found.push_back({std::move(listed)});
  return known = std::move(found);
}

// Its steps are the very ones that were proved.
Selector::LoweredAlgorithm Selector::lower_adopted(const ProvedPlan& adopted, Demand demand) const {
  LoweredAlgorithm algorithm;
  algorithm.lowered.fill(true);
  for (const Route route : kRoutes) {
    const Plans* const proved = adopted.on(route);
    if (proved == nullptr) continue;
    const int rank = std::max(rank_, 0);
    std::vector plans{proved->separate[rank]};
    if (proved->works_in_place) plans.push_back(proved->in_place()[rank]);
    algorithm.candidates[static_cast<std::size_t>(route)] = {
        proved->outline(), Lowering(adopted.schedule(), route, topology_).traffic(widening_of(demand)),
        proved->works_in_place, std::move(plans)};
  }
  return algorithm;
}

void Selector::lower(LoweredAlgorithm& algorithm, Demand demand, std::size_t bytes) const {
  for (const Route route : kRoutes) {
    const auto index = static_cast<std::size_t>(route);
    if (algorithm.lowered[index] || (route == Route::window && !may_map(demand, bytes)) ||
        (route == Route::line && bytes > kLinePayload) ||
        (route == Route::short_slot && bytes > kShortSlotBytes))
      continue;
    if (const auto composition = Composition::make(algorithm.listed.algorithm, demand.collective, demand.root,
                                                   route, topology_, algorithm.listed.levels);
        composition && composition->outline().is_addressable())
      algorithm.candidates[index] = {composition->outline(),
                                     composition->traffic(widening_of(demand)),
                                     composition->works_in_place(),
                                     {}};
    algorithm.lowered[index] = true;
  }
}

void Selector::build_plans(const ShortlistEntry& listed, Candidate& candidate) const {
  const Outline& outline = candidate.outline;
  if (rank_ == TUTTI_NO_RANK) return candidate.plans.push_back({outline, 0, {}, {}, {}});
  candidate.plans = Composition::make(listed.algorithm, outline.collective, outline.root, outline.route,
                                      topology_, listed.levels)
                        ->plans_for(rank_);
}

std::vector<Selector::Offer> Selector::offers(Demand demand, std::size_t bytes, Memory memory,
                                              Constraint constraint, Distance distance) {
  const bool wants_order = reproducible_ != Reproducible::off && depends_on_order(demand);
  const bool is_forced = constraint.adopted != nullptr || (constraint.authority == Authority::setting &&
                                                           !constraint.preference->levels.empty());
  const bool may_drop_order = is_forced && reproducible_ != Reproducible::insisted;
  const Topology& machine = demand.on_device ? device_topology_ : topology_;
  std::vector<Offer> found;
  for (LoweredAlgorithm& algorithm : algorithms_for(demand, constraint)) {
    // The domains are those of the processors, and not of their GPUs.
    const bool minds_domains =
        algorithm.listed.algorithm.grouping != Grouping::hosts || algorithm.listed.algorithm.pushes;
    if (bytes < algorithm.listed.least_bytes || (demand.on_device && minds_domains)) continue;
    lower(algorithm, demand, bytes);
    for (std::optional<Candidate>& lowered : algorithm.candidates) {
      if (!lowered) continue;
      const Outline& outline = lowered->outline;
      const bool drops_order = wants_order && !outline.keeps_order;
      if ((drops_order && !may_drop_order) || (demand.uneven && outline.needs_even_counts)) continue;
      if (memory == Memory::any ? outline.route == Route::window
                                : memory == Memory::windows_in_place && !lowered->works_in_place)
        continue;
      if (demand.on_device && is_for_short_blocks(outline.route) &&
          meaning_of(demand.collective).moves_data())
        continue;
      if (demand.on_device && outline.spares > 0 && constraint.authority == Authority::cost_model) continue;
      const auto geometry = fit(outline, bytes, widening_of(demand), machine);
      if (!geometry) continue;
      const bool ignores_route = constraint.preference != nullptr &&
                                 outline.route != constraint.preference->route.value_or(outline.route);
      const double time = estimate_nanoseconds(outline, lowered->traffic, *geometry, machine,
                                               static_cast<tutti_type>(demand.type), distance);
      found.push_back({{drops_order, ignores_route, time}, &algorithm, &*lowered, *geometry});
    }
  }
  return found;
}

// The model can only guess how slow a network is. So where messages are long anyway, a plan that exchanges
// narrow operands themselves beats one that costs more bytes.
const Selector::Offer& Selector::best_of(const std::vector<Offer>& offers, Demand demand,
                                         std::size_t bytes) const {
  constexpr std::size_t kLongMessage = 16 * kKiB;
  constexpr int kMostPeers = 256;
  // Slices are rounded up to lines, which is no reason for another plan.
  constexpr double kWorthwhileShare = 0.98;
  const Offer& quickest = *std::ranges::min_element(offers, {}, &Offer::price);
  const std::size_t of_a_pair = meaning_of(demand.collective).sliceable() ? bytes / topology_.ranks() : bytes;
  if (widening_of(demand) == 1 || of_a_pair < kLongMessage || topology_.ranks() > kMostPeers) return quickest;
  // Through the busiest host's interface.
  const auto wire_bytes = [](const Offer& offer) {
    double pieces = 0;
    for (const Exchange& exchange : offer.candidate->traffic.exchanges) pieces += exchange.wire;
    return pieces * static_cast<double>(offer.geometry.block_bytes) / offer.candidate->outline.pieces;
  };
  const Offer* best = &quickest;
  for (const Offer& offer : offers)
    if (!offer.candidate->traffic.sends_partial_sums &&
        std::get<0>(offer.price) == std::get<0>(quickest.price) &&
        offer.candidate->outline.everyone_hears_everyone &&
        wire_bytes(offer) < kWorthwhileShare * wire_bytes(quickest) &&
        (best == &quickest || offer.price < best->price))
      best = &offer;
  return *best;
}

Choice Selector::cheapest(Demand demand, std::size_t bytes, Memory memory, Constraint constraint,
                          Distance distance) {
  const std::vector<Offer> all = offers(demand, bytes, memory, constraint, distance);
  if (all.empty()) return {};
  const auto& [price, algorithm, candidate, geometry] = best_of(all, demand, bytes);
  const Route route = candidate->outline.route;
  if (memory != Memory::any && route != Route::window) return {};
  if (candidate->plans.empty()) build_plans(algorithm->listed, *candidate);
  const bool is_adopted = constraint.adopted != nullptr;
  const std::ptrdiff_t number = algorithm - algorithms_for(demand, constraint).data();
  return {.plan = &candidate->plans.front(),
          .plan_in_place = !is_adopted || candidate->works_in_place ? &candidate->plans.back() : nullptr,
          .algorithm = is_adopted ? nullptr : &algorithm->listed.algorithm,
          .geometry = geometry,
          .tag = static_cast<std::uint32_t>(number * std::ssize(kRoutes) + static_cast<int>(route))};
}

Choice Selector::cheapest_mapped(Demand demand, std::size_t bytes, Memory memory, Constraint constraint) {
  Choice choice = cheapest(demand, bytes, memory, constraint, Distance::far);
  if (choice.plan != nullptr) return choice;
  choice = cheapest(demand, bytes, memory, constraint, Distance::near);
  choice.needs_near_peers = true;
  return choice;
}

// A root would have to wait for the others' answers, where it could have run ahead.
bool Selector::may_map(Demand demand, std::size_t bytes) const {
  constexpr std::size_t kShortestLentBuffer = 256 * kKiB;
  const Meaning& meaning = meaning_of(demand.collective);
  if (topology_.networked() || demand.sharing == Sharing::none) return false;
  const std::size_t blocks = meaning.sliceable() ? 1 : topology_.ranks();
  return demand.sharing == Sharing::registered ||
         (!meaning.rooted() && topology_.ranks() > 1 && bytes * blocks >= kShortestLentBuffer);
}

void Selector::log_ignored_setting(Demand demand, Constraint constraint) {
  const std::string_view name = meaning_of(demand.collective).name;
  const auto drops_order = [](const LoweredAlgorithm& algorithm) {
    const auto& staged = algorithm.candidates[static_cast<std::size_t>(Route::staged)];
    return staged && !staged->outline.keeps_order;
  };
  if (reproducible_ != Reproducible::insisted ||
      !std::ranges::any_of(algorithms_for(demand, constraint), drops_order))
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
  Constraint applied{};
  for (const Constraint constraint : constraints(demand, bytes)) {
    if (constraint.adopted != nullptr && !serves(*constraint.adopted, demand)) continue;
    applied = constraint;
    selection.staged = cheapest(demand, bytes, Memory::any, constraint);
    if (selection.staged.plan != nullptr) break;
    if (constraint.authority >= Authority::setting) log_ignored_setting(demand, constraint);
  }
  selection.authority = applied.authority;
  const std::string_view name = meaning_of(demand.collective).name;
  if (selection.staged.plan == nullptr)
    fail(TUTTI_UNSUPPORTED, "no plan for {} on {} ranks fits the staging memory; raise TUTTI_BUFFSIZE", name,
         topology_.ranks());
  if (may_map(demand, bytes)) {
    // A table is measured without windows.
    if (applied.authority == Authority::tuning_table) applied = {Authority::cost_model};
    selection.mapped = cheapest_mapped(demand, bytes, Memory::windows, applied);
    selection.mapped_in_place = cheapest_mapped(demand, bytes, Memory::windows_in_place, applied);
  }
  const Outline& outline = selection.staged.plan->outline;
  if (lost_order_notice_ && selection.authority == Authority::setting &&
      reproducible_ == Reproducible::by_default && depends_on_order(demand) && !outline.keeps_order)
    std::exchange(lost_order_notice_, nullptr)(demand.collective);
  log_.write(LogLevel::debug, "{} with blocks of {} bytes uses {}/{} (slices: {}, rounds: {}){}", name, bytes,
             applied.adopted != nullptr ? applied.adopted->name() : selection.staged.algorithm->name(),
             name_of(outline.route), outline.slices, selection.staged.geometry.rounds(),
             selection.mapped.plan == nullptr ? "" : ", or windows if it can");
  return selection;
}

}  // namespace tutti::core
