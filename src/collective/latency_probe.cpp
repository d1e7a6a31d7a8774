#include "collective/latency_probe.hpp"

#include <bit>

namespace tutti::core {
namespace {

// On AMD EPYC a line comes from a core with the same L3 in about 25 ns, and from another in over 100.
constexpr std::chrono::nanoseconds kFar{80};
// Anything quicker was in this core's cache already, and says nothing about the peer.
constexpr std::chrono::nanoseconds kCacheHit{15};
// Below one half, because a rank on the same core may seem near.
constexpr int kSlowMeasurementsOfEight = 3;

}  // namespace

LatencyProbe::LatencyProbe(const Segment& segment, int rank, const std::vector<int>& peers)
    : probe_line_(segment.region(rank).probe_line.timed) {
  for (const int peer : peers)
    if (peer != rank) targets_.push_back(&segment.region(peer));
}

bool LatencyProbe::peers_are_far(std::uint64_t rounds_per_measurement) {
  if (targets_.empty()) return false;
  probe_line_.store(++rounds_, std::memory_order_relaxed);
  if (rounds_ % rounds_per_measurement == 0)
    measure(*targets_[rounds_ / rounds_per_measurement % targets_.size()]);
  return std::popcount(history_) >= kSlowMeasurementsOfEight;
}

void LatencyProbe::measure(const Region& region) {
  region.probe_line.warm_up.load(std::memory_order_acquire);
  const auto start = Clock::now();
  const auto before = Clock::now();
  // Always 0, but it keeps the processor from starting the load before it has read the clock.
  const int zero = static_cast<int>(static_cast<std::uint64_t>(before.time_since_epoch().count()) >> 63);
  (&region)[zero].probe_line.timed.load(std::memory_order_acquire);
  const auto after = Clock::now();
  const auto transfer = (after - before) - (before - start);
  if (transfer > kCacheHit) history_ = history_ << 1 | (transfer > kFar ? 1 : 0);
}

}  // namespace tutti::core
