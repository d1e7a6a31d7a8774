#include "workbench/rival.hpp"

namespace tutti::cli {
namespace {

using namespace core;

std::optional<Rival> rival_on(Route route, const Algorithm& algorithm, Demand demand,
                              const Topology& topology) {
  const auto make = [=, cluster = topology.cluster] {
    return algorithm.schedule(demand.collective, cluster, demand.root);
  };
  const Schedule schedule = make();
  if (!Lowering::supports(schedule, route, topology)) return std::nullopt;
  const Lowering lowering(schedule, route, topology);
  return Rival{algorithm.spelling(demand.collective, route), make, plans_of_all(lowering),
               traffic_of(lowering, widening_of(demand))};
}

[[noreturn]] void refute_named(const Scenario& scenario, const std::string& name,
                               const std::string& obstacle) {
  throw Refuted({Property::unsuited, fmt::format("{} cannot serve this call: it {}", name,
                                                 obstacle.empty() ? "does not exist in that form on " +
                                                                        describe(scenario.topology)
                                                                  : obstacle)});
}

[[noreturn]] void refute_named(const Scenario& scenario, const Preference& named) {
  const std::vector<Contender> contenders = shortlist(scenario.demand.collective, scenario.topology, named);
  const auto rival = contenders.empty()
                         ? std::nullopt
                         : rival_on(named.route.value_or(Route::staged), contenders.front().algorithm,
                                    scenario.demand, scenario.topology);
  refute_named(scenario, scenario.options.algorithm, rival ? obstacle_to(*rival, scenario) : "");
}

// Where there is nothing to choose, this spares the selector's own lowering, which takes long for thousands
// of ranks.
std::optional<Pick> only_pick(const Scenario& scenario, const Preference& named) {
  if (named.levels.empty() || named.route || !scenario.topology.networked()) return std::nullopt;
  const std::vector<Contender> contenders = shortlist(scenario.demand.collective, scenario.topology, named);
  auto rival = contenders.size() == 1
                   ? rival_on(Route::staged, contenders.front().algorithm, scenario.demand, scenario.topology)
                   : std::nullopt;
  const auto geometry = rival ? fit(rival->plans.outline(), scenario.sizes.longest(), scenario.sizes.widening,
                                    scenario.topology)
                              : std::nullopt;
  if (!rival || !geometry || !obstacle_to(*rival, scenario).empty()) return std::nullopt;
  return Pick{std::move(*rival), *geometry, Authority::setting};
}

}  // namespace

std::uint64_t Rival::fingerprint() const {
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
                    const std::function<void(Rival)>& visit) {
  for (const Route route : kRoutes) {
    const bool is_hopeless = route == Route::window ? !demand.has_windows
                                                    : route == Route::line && topology.networked() &&
                                                          meaning_of(demand.collective).moves_data();
    if (auto rival = is_hopeless ? std::nullopt : rival_on(route, algorithm, demand, topology))
      visit(std::move(*rival));
  }
}

bool drops_order(const Rival& rival, Demand demand, const Settings& settings) {
  return settings.reproducible != Reproducible::off && !rival.plans.outline().keeps_order &&
         depends_on_order(demand);
}

std::string obstacle_to(const Rival& rival, const Scenario& scenario) {
  const Outline& outline = rival.plans.outline();
  if (scenario.sizes.is_uneven() && outline.needs_even_counts)
    return "passes blocks through other ranks, and so needs even counts";
  if (!fit(outline, scenario.sizes.longest(), scenario.sizes.widening, scenario.topology))
    return outline.route == Route::line ? "does not fit a flag's line" : "does not fit the staging memory";
  if (outline.route == Route::window && !scenario.options.mapped) return "needs --mapped buffers";
  if (outline.route == Route::window && scenario.options.in_place && !rival.plans.works_in_place)
    return "cannot work in place";
  if (scenario.settings.reproducible == Reproducible::insisted &&
      drops_order(rival, scenario.demand, scenario.settings))
    return "changes the order of the sum, which TUTTI_REPRODUCIBLE=1 forbids";
  return "";
}

std::span<const Plan> Rival::steps(const Scenario& scenario) const {
  return scenario.options.in_place && plans.works_in_place ? plans.in_place() : plans.separate;
}

Pick pick_for(const Scenario& scenario) {
  const Topology& topology = scenario.topology;
  const Preference named =
      parse_preference(scenario.options.algorithm.empty() ? "auto" : scenario.options.algorithm, "--algo");
  if (auto only = only_pick(scenario, named)) return std::move(*only);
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
  const Choice& choice = mapped.plan != nullptr ? mapped : selection.staged;
  const Route route = choice.plan->outline.route;
  if (proved) {
    const bool is_adopted = selection.authority == Authority::adopted_plan;
    const Route own = is_adopted ? route : Route::staged;
    Rival rival{fmt::format("{}/{}", proved->name(), name_of(own)), [proved] { return proved->schedule(); },
                *proved->on(own),
                traffic_of(Lowering(proved->schedule(), own, topology), scenario.sizes.widening)};
    if (!is_adopted) refute_named(scenario, proved->name(), obstacle_to(rival, scenario));
    return {std::move(rival), choice.geometry, selection.authority, proved->order_fault().has_value()};
  }
  if (!named.is_open() && (selection.authority != Authority::setting || route != named.route.value_or(route)))
    refute_named(scenario, named);
  const Authority authority = route == Route::window && selection.authority == Authority::tuning_table
                                  ? Authority::cost_model
                                  : selection.authority;
  return {rival_on(route, *choice.algorithm, scenario.demand, topology).value(), choice.geometry,
          authority};  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace tutti::cli
