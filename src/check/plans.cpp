#include "check/plans.hpp"

#include "base/settings.hpp"
#include "check/binding_proof.hpp"
#include "plan/geometry.hpp"

namespace tutti::core {
namespace {

bool holds(const Geometry& geometry, const Outline& outline, std::size_t bytes, int widening,
           std::size_t staging) {
  return geometry.cell_bytes >= geometry.piece_bytes * (outline.has_partial_sums ? widening : 1) &&
         geometry.cell_bytes * outline.cells <= slot_bytes(outline.pool, staging) &&
         geometry.cell_bytes * outline.spares <= share_of_staging(staging) &&
         geometry.piece_bytes % sizeof(Scalar) == 0 &&
         geometry.round_bytes == geometry.piece_bytes * outline.pieces &&
         geometry.block_bytes * outline.slices >= bytes &&
         geometry.rounds() * geometry.round_bytes >= geometry.block_bytes;
}

std::optional<Refutation> refute_geometry(const Outline& outline, Topology topology) {
  for (const std::size_t staging : {kMinStagingBytes, kMaxStagingBytes}) {
    topology.staging_bytes = staging;
    // Selection passes over a plan that does not fit.
    const bool may_refuse = is_for_short_blocks(outline.route) || staging == kMinStagingBytes;
    // Crowded or not, on a mesh or not.
    for (const unsigned machine : {0, 1, 2, 3}) {
      topology.processors = machine % 2 == 0 ? 1 : outline.ranks;
      topology.caches = {kMiB, kGiB, machine / 2};
      for (const int widening : {1, kGreatestWidening}) {
        for (std::size_t bytes = 0; bytes <= kMaxBufferBytes; bytes = 3 * bytes + 1) {
          const auto geometry = fit(outline, bytes, widening, topology);
          if (geometry ? !holds(*geometry, outline, bytes, widening, staging) : !may_refuse)
            return Refutation{
                Property::bounds,
                fmt::format("blocks of {} bytes do not fit {} bytes of staging", bytes, staging)};
        }
      }
    }
  }
  return std::nullopt;
}

std::optional<Refutation> refute_binding(const Plans& plans, BindingProof::Length length) {
  const BindingProof proof(plans.outline(), plans.topology.cluster, length);
  for (const std::vector<Plan>* all : {&plans.separate, &plans.variant})
    for (int rank = 0; const Plan& plan : *all) {
      for (int lap = 0; lap < (plan.operands[0] == plan.operands[1] ? 1 : 2); ++lap)
        if (auto refutation = proof.refute(plan, rank, lap, proof.bind(plan, rank, lap).steps()))
          return refutation;
      ++rank;
    }
  return std::nullopt;
}

}  // namespace

Plans lower_for_all(const Schedule& schedule, Route route, const Topology& topology) {
  return plans_of_all(Lowering(schedule, route, topology));
}

Plans plans_of_all(const Lowered& lowered) {
  const Outline& outline = lowered.outline();
  std::size_t moved = 0;
  for (const Work& work : lowered.traffic(1).by_rank)
    moved += static_cast<std::size_t>(work.ranks) * (work.pulled + work.networked);
  require_few_steps(outline.collective, outline.ranks, moved);
  Plans plans{lowered.topology(), {}, {}, lowered.works_in_place()};
  for (int rank = 0; rank < outline.ranks; ++rank) {
    std::vector<Plan> own = lowered.plans_for(rank);
    // Copies have no room to spare.
    plans.separate.push_back(own.front());
    if (own.size() > 1) plans.variant.push_back(own.back());
  }
  return plans;
}

std::optional<Refutation> refute(const Plans& plans, Exactness exactness) {
  if (auto refutation = refute(plans.separate, plans.topology, plans.in_place(), exactness))
    return refutation;
  for (const auto length : {BindingProof::Length::long_call, BindingProof::Length::short_call})
    if (auto refutation = refute_binding(plans, length)) return refutation;
  return refute_geometry(plans.outline(), plans.topology);
}

}  // namespace tutti::core
