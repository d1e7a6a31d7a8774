#include "check/proved_plan.hpp"

#include <utility>

#include "base/document.hpp"
#include "base/text.hpp"
#include "check/msccl_run.hpp"
#include "check/sparse_plan.hpp"
#include "plan/lowering.hpp"
#include "plan/plan_file.hpp"

namespace tutti::core {
namespace {

// Only one flow of chunks is kept, so a program that claims both ways has the other one proved here.
Blueprint import_msccl(const MscclProgram& program) {
  Blueprint kept = run_msccl(program, !program.out_of_place);
  if (!program.in_place || !program.out_of_place) return kept;
  try {
    ProvedPlan::prove(run_msccl(program, true),
                      {.cluster = Cluster(kept.ranks()), .shares_memory = kept.ranks() <= kMaxLocalRanks});
  } catch (const Refuted& refuted) {
    Refutation refutation = refuted.refutation;
    refutation.explanation.insert(0, "with inplace=\"1\", ");
    throw Refuted(std::move(refutation));
  }
  return kept;
}

std::optional<Refutation> refute_with_or_without_copy(Plans& plans, Exactness exactness,
                                                      const Blueprint& blueprint) {
  std::optional<Refutation> refutation = refute(plans, exactness);
  // A plan that is right only with separate buffers gets a copy of the input instead.
  if (refutation && plans.works_in_place) {
    plans.works_in_place = false;
    refutation = refute(plans, exactness);
    plans.works_in_place = refutation.has_value();
  }
  if (const auto maker =
          refutation && refutation->place ? blueprint.name_maker_of(*refutation->place) : std::nullopt)
    refutation->steps.push_back(fmt::format("the plan makes this output at {}", *maker));
  return refutation;
}

}  // namespace

Blueprint load_blueprint(const std::string& file) {
  const std::string origin = fmt::format("the plan '{}'", printable(file));
  const std::string text = read_document(file, origin, kMaxPlanFileBytes);
  if (text[text.find_first_not_of(" \t\r\n")] == '<') return import_msccl(read_msccl(text, origin));
  return blueprint_from_json(JsonValue::parse(text, origin));
}

ProvedPlan ProvedPlan::prove(const Blueprint& blueprint, const Topology& topology) {
  if (blueprint.ranks() != topology.ranks())
    fail(TUTTI_INVALID_ARGUMENT, "the plan '{}' is for {} ranks, but there are {}", blueprint.name(),
         blueprint.ranks(), topology.ranks());
  if (is_sparse(blueprint, blueprint.steps().size()))
    require_all_used(blueprint, std::bind_front(&Blueprint::has, &blueprint));
  require_checkable(blueprint.collective(), blueprint.ranks(), blueprint.chunks());
  ProvedPlan proved(blueprint);
  for (const Route route : {Route::staged, Route::line, Route::short_slot, Route::window}) {
    if (!Lowering::supports(proved.schedule_, route, topology)) continue;
    Plans plans = lower_for_all(proved.schedule_, route, topology);
    auto refutation = refute_with_or_without_copy(
        plans, proved.order_fault_ ? Exactness::exact : Exactness::rounded, blueprint);
    if (refutation && refutation->property == Property::order && route == Route::staged)
      proved.order_fault_ =
          std::exchange(refutation, refute_with_or_without_copy(plans, Exactness::exact, blueprint));
    if (!refutation)
      proved.by_route_[static_cast<std::size_t>(route)] = std::move(plans);
    else if (route == Route::staged)
      throw Refuted(std::move(*refutation));
  }
  return proved;
}

bool ProvedPlan::suits(const Topology& topology) const {
  const Topology& own = on(Route::staged)->topology;
  return own.cluster.hosts() == topology.cluster.hosts() && own.shares_memory == topology.shares_memory;
}

}  // namespace tutti::core
