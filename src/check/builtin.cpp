#include "check/builtin.hpp"

#include <fmt/core.h>

#include <numeric>

#include "base/settings.hpp"
#include "base/types.hpp"
#include "plan/geometry.hpp"
#include "plan/lowering.hpp"

namespace tutti::core {
namespace {

constexpr int kExhaustiveRanks = 16;

std::optional<Refutation> refute_geometry(const Outline& outline) {
  for (const std::size_t staging : {kMinStagingBytes, kMaxStagingBytes}) {
    for (const int processors : {1, outline.ranks}) {
      for (std::size_t bytes = 0; bytes <= kMaxBufferBytes; bytes += bytes / 4 + 1) {
        const auto geometry = fit(outline, bytes, {outline.ranks, processors, {kMiB, kGiB}, staging});
        const bool sound = geometry
                               ? geometry->piece_bytes * outline.cells <= slot_bytes(outline.pool, staging) &&
                                     geometry->piece_bytes % sizeof(Scalar) == 0 &&
                                     geometry->rounds() * geometry->piece_bytes * outline.slices >= bytes
                               : outline.route == Route::line;
        if (!sound)
          return Refutation{Property::bounds,
                            fmt::format("blocks of {} bytes do not fit {} bytes of staging", bytes, staging)};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::string Instance::describe() const {
  const Meaning& meaning = meaning_of(algorithm->collective);
  return fmt::format("{}:{}/{} on {} ranks{}", meaning.name, algorithm->name, name_of(route), ranks,
                     meaning.rooted() ? fmt::format(" with root {}", root) : "");
}

std::vector<Plan> Instance::plans() const {
  const Lowering lowering(algorithm->schedule(ranks, root), route);
  std::vector<Plan> all;
  all.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) all.push_back(lowering.plan_for(rank));
  return all;
}

std::vector<int> proved_rank_counts() {
  std::vector<int> counts(kExhaustiveRanks);
  std::iota(counts.begin(), counts.end(), 1);
  counts.insert(counts.end(), {17, 24, 31, 32, 33, 64, 100, 129, kMaxRanks});
  return counts;
}

std::vector<Instance> instances_of(const Algorithm& algorithm, int ranks) {
  std::vector<Instance> instances;
  const Schedule schedule = algorithm.schedule(ranks, 0);
  for (int root = 0; root < (schedule.meaning().rooted() ? ranks : 1); ++root) {
    if (ranks > kExhaustiveRanks && root != 0 && root != ranks / 2 && root != ranks - 1) continue;
    for (const Route route : kRoutes)
      if (Lowering::supports(schedule, route)) instances.push_back({&algorithm, route, ranks, root});
  }
  return instances;
}

std::optional<Refutation> refute(const Instance& instance) {
  const std::vector<Plan> plans = instance.plans();
  if (auto refutation = refute(plans, instance.algorithm->works_in_place(instance.route))) return refutation;
  return refute_geometry(plans.front().outline);
}

}  // namespace tutti::core
