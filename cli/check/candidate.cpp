#include "cli/check/candidate.hpp"

namespace tutti::cli {
namespace {

using namespace core;

std::optional<PlanCandidate> candidate_on(Route route, const Algorithm& algorithm, Demand demand,
                                          const Topology& topology) {
  // The candidate may outlive the caller's topology.
  const auto kept = std::make_shared<const Topology>(topology);
  const std::shared_ptr<const Lowered> lowered =
      Composition::make(algorithm, demand.collective, demand.root, route, *kept);
  if (!lowered) return std::nullopt;
  return PlanCandidate{algorithm.spelling(demand.collective, route),
                       [kept, lowered](int rank) { return lowered->part_of(rank); }, plans_of_all(*lowered),
                       lowered->traffic(widening_of(demand)), algorithm};
}

[[noreturn]] void refute_named(const Scenario& scenario, const std::string& name,
                               const std::string& obstacle) {
  throw Refuted({Property::unsuited, fmt::format("{} cannot serve this call: it {}", name,
                                                 obstacle.empty() ? "does not exist in that form on " +
                                                                        describe(scenario.topology)
                                                                  : obstacle)});
}

[[noreturn]] void refute_named(const Scenario& scenario, const Preference& named) {
  const std::vector<ShortlistEntry> entries = shortlist(scenario.demand.collective, scenario.topology, named);
  const auto candidate = entries.empty()
                             ? std::nullopt
                             : candidate_on(named.route.value_or(Route::staged), entries.front().algorithm,
                                            scenario.demand, scenario.topology);
  refute_named(scenario, scenario.options.algorithm, candidate ? obstacle_to(*candidate, scenario) : "");
}

}  // namespace

std::uint64_t PlanCandidate::fingerprint() const {
  const Outline& outline = plans.outline();
  std::uint64_t hash = mix(mix(mix(1, static_cast<int>(outline.route)), outline.slices), outline.pieces);
  for (const Plan& plan : plans.separate) {
    for (const Step& step : plan.steps)
      hash = mix(mix(mix(hash, static_cast<int>(step.action)), step.peer), step.number);
    for (const Place place : plan.operands[0])
      hash = mix(mix(mix(hash, static_cast<int>(place.space)), place.rank), place.block);
  }
  return hash;
}

void for_each_route(const Algorithm& algorithm, Demand demand, const Topology& topology,
                    const std::function<void(PlanCandidate)>& visit) {
  for (const Route route : kRoutes) {
    if (route == Route::window && demand.sharing == Sharing::none) continue;
    if (auto candidate = candidate_on(route, algorithm, demand, topology)) visit(std::move(*candidate));
  }
}

bool drops_order(const PlanCandidate& candidate, Demand demand, const Settings& settings) {
  return settings.reproducible != Reproducible::off && !candidate.plans.outline().keeps_order &&
         depends_on_order(demand);
}

std::string obstacle_to(const PlanCandidate& candidate, const Scenario& scenario) {
  const Outline& outline = candidate.plans.outline();
  if (scenario.sizes.is_uneven() && outline.needs_even_counts)
    return "passes blocks through other ranks, and so needs even counts";
  if (!fit(outline, scenario.sizes.longest(), scenario.sizes.widening, scenario.topology))
    return outline.route == Route::line         ? "is for messages that fit in a cache line"
           : outline.route == Route::short_slot ? "is for smaller messages"
                                                : "does not fit the staging buffer";
  if (outline.route == Route::window && !scenario.options.mapped) return "needs --mapped buffers";
  if (outline.route == Route::window && scenario.options.in_place && !candidate.plans.works_in_place)
    return "cannot work in place";
  if (scenario.settings.reproducible == Reproducible::insisted &&
      drops_order(candidate, scenario.demand, scenario.settings))
    return "changes the order of the sum, which TUTTI_REPRODUCIBLE=1 forbids";
  return "";
}

std::span<const Plan> PlanCandidate::steps(const Scenario& scenario) const {
  return scenario.options.in_place && plans.works_in_place ? plans.in_place() : plans.separate;
}

ChosenPlan choose_plan(const Scenario& scenario) {
  const Topology& topology = scenario.topology;
  const Preference named =
      parse_preference(scenario.options.algorithm.empty() ? "auto" : scenario.options.algorithm, "--algo");
  const auto selector =
      std::make_unique<Selector>(topology, TUTTI_NO_RANK, parse_preferences(scenario.settings.algorithm),
                                 scenario.settings.reproducible, Log(LogLevel::off, 0));
  if (scenario.tuning && scenario.tuning->difference_from(topology).empty())
    selector->follow(*scenario.tuning);
  const auto proved =
      scenario.blueprint
          ? std::make_shared<const ProvedPlan>(ProvedPlan::prove(*scenario.blueprint, topology))
          : nullptr;
  if (proved && depends_on_order(scenario.demand))
    if (const std::optional<Refutation>& fault = proved->order_fault()) throw Refuted(*fault);
  if (proved) selector->adopt(proved);

  const Selection& selection = selector->select(scenario.demand, scenario.sizes.longest());
  const Choice& mapped = scenario.options.in_place ? selection.mapped_in_place : selection.mapped;
  const bool maps = mapped.plan != nullptr && (scenario.options.near || !mapped.needs_near_peers);
  const Choice& choice = maps ? mapped : selection.staged;
  const Route route = choice.plan->outline.route;
  if (proved) {
    const bool is_adopted = selection.authority == Authority::adopted_plan;
    const Route own = is_adopted ? route : Route::staged;
    const auto lowered = std::make_shared<const Lowering>(proved->schedule(), own, proved->on(own)->topology);
    PlanCandidate candidate{fmt::format("{}/{}", proved->name(), name_of(own)),
                            [proved, lowered](int rank) { return lowered->part_of(rank); }, *proved->on(own),
                            lowered->traffic(scenario.sizes.widening)};
    if (!is_adopted) refute_named(scenario, proved->name(), obstacle_to(candidate, scenario));
    return {std::move(candidate), choice.geometry, selection.authority, proved->order_fault().has_value()};
  }
  if (!named.is_open() && (selection.authority != Authority::setting || route != named.route.value_or(route)))
    refute_named(scenario, named);
  const Authority authority = route == Route::window && selection.authority == Authority::tuning_table
                                  ? Authority::cost_model
                                  : selection.authority;
  return {candidate_on(route, *choice.algorithm, scenario.demand, topology).value(), choice.geometry,
          authority};  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace tutti::cli
