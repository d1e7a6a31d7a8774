#include "collective/core_mates.hpp"

#include <sched.h>

namespace tutti::core {

CoreMates::CoreMates(const Segment& segment, int rank, std::span<const int> neighbours)
    : own_(segment.region(rank).whereabouts) {
  for (const int peer : neighbours)
    if (peer != rank) neighbours_.push_back({peer, &segment.region(peer).whereabouts});
  own_.processor.store(sched_getcpu(), std::memory_order_relaxed);
}

bool CoreMates::could_go_on(int blocker, std::uint64_t awaited) {
  const int processor = sched_getcpu();
  if (own_.processor.load(std::memory_order_relaxed) != processor)
    own_.processor.store(processor, std::memory_order_relaxed);
  own_.awaited.store(awaited, std::memory_order_relaxed);
  bool has_mate = false;
  for (const auto& [rank, whereabouts] : neighbours_) {
    if (whereabouts->processor.load(std::memory_order_relaxed) != processor) continue;
    if (rank == blocker || whereabouts->awaited.load(std::memory_order_relaxed) < awaited) return true;
    has_mate = true;
  }
  return !has_mate;
}

}  // namespace tutti::core
