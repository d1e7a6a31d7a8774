#include "check/checker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "check/step_rules.hpp"
#include "check/symbolic_run.hpp"
#include "check/variants.hpp"

namespace tutti::core {
namespace {

std::optional<Refutation> refute_each(std::span<const Plan> plans, const Outline& outline,
                                      const Topology& topology) {
  if (std::ssize(plans) != topology.ranks() || outline.ranks != topology.ranks())
    return Refutation{Property::bounds, "each rank needs one plan"};
  for (int rank = 0; rank < topology.ranks(); ++rank)
    if (auto refutation = refute_alone(plans[rank], outline, topology, rank)) return refutation;
  return std::nullopt;
}

bool laps_differ(std::span<const Plan> plans) {
  return std::ranges::any_of(plans, [](const Plan& plan) { return plan.operands[0] != plan.operands[1]; });
}

// A rank that gets the same from its peers in both runs cannot tell which of them work in place, so the
// two runs stand for every mixture.
void prove_lap(std::span<const Plan> plans, const Cluster& cluster, std::span<const Plan> in_place, int lap,
               Exactness exactness) {
  Expressions expressions(cluster.ranks());
  const Imports separate = run_symbolically({plans, lap, false, exactness}, cluster, expressions);
  if (in_place.empty()) return;
  const RunContext context{in_place, lap, true, exactness};
  const Imports shared = run_symbolically(context, cluster, expressions);
  for (int rank = 0; rank < cluster.ranks(); ++rank)
    if (shared[rank] != separate[rank])
      context.refute(Property::contract, fmt::format("rank {} gets other blocks from its peers", rank));
}

}  // namespace

std::optional<Refutation> refute(std::span<const Plan> plans, const Topology& topology,
                                 std::span<const Plan> in_place, Exactness exactness) {
  const Outline outline = plans.empty() ? Outline{} : plans.front().outline;
  if (auto refutation = refute_each(plans, outline, topology)) return refutation;
  const bool has_variant = !in_place.empty() && in_place.data() != plans.data();
  if (auto refutation = has_variant ? refute_each(in_place, outline, topology) : std::nullopt)
    return refutation;
  try {
    prove_lap(plans, topology.cluster, in_place, 0, exactness);
    if (laps_differ(plans) || laps_differ(in_place))
      prove_lap(plans, topology.cluster, in_place, 1, exactness);
  } catch (const Refutation& refutation) {
    return refutation;
  }
  for (int rank = 0; has_variant && rank < topology.ranks(); ++rank)
    if (auto refutation = refute_variant(plans[rank], in_place[rank], rank)) return refutation;
  return std::nullopt;
}

}  // namespace tutti::core
