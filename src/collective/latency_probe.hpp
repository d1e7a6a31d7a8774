// Tells whether this rank's peers are far from it. Between cores that share no cache, a line that goes
// through memory arrives sooner than one that changes owner. Threads and virtual cores move, so the
// distance is measured all the time.
#pragma once

#include <cstdint>
#include <vector>

#include "shm/segment.hpp"

namespace tutti::core {

class LatencyProbe {
 public:
  // `peers` are the ranks that share memory with `rank` and could be far from it.
  LatencyProbe(const Segment& segment, int rank, const std::vector<int>& peers);

  // Call it once in each round that could use the answer.
  bool peers_are_far(std::uint64_t rounds_per_measurement = 8);

 private:
  void measure(const Region& region);

  Counter& probe_line_;
  std::vector<const Region*> targets_;
  std::uint64_t rounds_ = 0;
  // One bit for each of the latest measurements, set if it was slow.
  std::uint8_t history_ = 0;
};

}  // namespace tutti::core
