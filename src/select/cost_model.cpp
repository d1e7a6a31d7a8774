#include "select/cost_model.hpp"

#include <algorithm>

namespace tutti::core {
namespace {

// Nanoseconds, fitted on AMD EPYC. Time goes into cache lines changing owner, not into bytes copied.
constexpr double kLineTransfer = 90;
// Loads of several flags overlap, so each one costs less than a transfer.
constexpr double kFlagRead = 20;
constexpr double kContextSwitch = 900;

// Nanoseconds per byte.
constexpr double kLocal = 0.012;
constexpr double kPull = 0.05;
// The other core's copy has to be invalidated first.
constexpr double kPush = 0.06;
constexpr double kReclaim = 0.02;

double nanoseconds_per_byte(const Work& work, bool beyond_cache) {
  // A program's next write to a buffer that a peer has cached is a push, unless it was evicted since.
  const int pushed = work.pushed + (beyond_cache ? 0 : work.exposed);
  return work.local * kLocal + work.pulled * kPull + pushed * kPush + work.reclaimed * kReclaim;
}

}  // namespace

double estimate_nanoseconds(const Outline& outline, const Traffic& traffic, const Geometry& geometry,
                            const Topology& topology) {
  const auto rounds = static_cast<double>(geometry.rounds());
  const auto bytes = static_cast<double>(geometry.block_bytes);
  double busiest = 0;
  double total = 0;
  for (const Work& work : traffic.by_rank) {
    const double time =
        rounds * work.pulled * kFlagRead + bytes * nanoseconds_per_byte(work, geometry.beyond_cache);
    busiest = std::max(busiest, time);
    total += time;
  }

  // Data outside the flag's line can be asked for only once the flag has arrived.
  double hop = kLineTransfer * (outline.route == Route::line ? 1 : 2);
  if (topology.crowded()) hop += kContextSwitch * topology.ranks / topology.processors;
  return rounds * traffic.hops * hop + std::max(busiest, total / topology.processors);
}

}  // namespace tutti::core
