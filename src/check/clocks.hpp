// Vector clocks: which steps of other ranks each rank knows to have happened.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "check/run_context.hpp"

namespace tutti::core {

class Clocks {
  // Entry r counts the steps of rank r.
  using Clock = std::vector<std::uint32_t>;

 public:
  // What a rank knew when it had done `step`.
  struct Snapshot {
    Access step{};
    std::shared_ptr<const Clock> clock;
  };

  explicit Clocks(int ranks) : clocks_(ranks, Clock(ranks)), shared_clocks_(ranks) {}

  Access next_of(int rank) const { return {rank, clocks_[rank][rank]}; }
  void advance(int rank) { ++clocks_[rank][rank]; }

  bool knows(int rank, Access access) const {
    return access.rank == rank || clocks_[rank][access.rank] > access.step;
  }
  bool knows_entry(int rank, int peer) const { return knows(rank, {peer, 0}); }

  // Steps between which a rank learns nothing share one clock, or a mesh would need one for each pair.
  Snapshot take_snapshot(int rank) {
    if (!shared_clocks_[rank]) shared_clocks_[rank] = std::make_shared<const Clock>(clocks_[rank]);
    return {next_of(rank), shared_clocks_[rank]};
  }

  void merge(int rank, const Snapshot& snapshot) {
    if (knows(rank, snapshot.step)) return;
    Clock& clock = clocks_[rank];
    std::transform(clock.begin(), clock.end(), snapshot.clock->begin(), clock.begin(),
                   [](std::uint32_t a, std::uint32_t b) { return std::max(a, b); });
    clock[snapshot.step.rank] = snapshot.step.step + 1;
    shared_clocks_[rank].reset();
  }

 private:
  std::vector<Clock> clocks_;
  std::vector<std::shared_ptr<const Clock>> shared_clocks_;
};

}  // namespace tutti::core
