// Vector clocks: which steps of other ranks each rank knows to have happened.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "base/numbers.hpp"
#include "check/run_context.hpp"

namespace tutti::core {

class Clocks {
  // Runs of a fixed length, which the compiler merges with vector instructions.
  static constexpr int kLanes = 16;
  using Lanes = std::array<std::int32_t, kLanes>;
  // Entry r counts the steps of rank r. A rank's entry for itself means nothing.
  using Clock = std::vector<Lanes>;

 public:
  // What a rank knew when it had done `step`.
  struct Snapshot {
    Access step{};
    std::shared_ptr<const Clock> clock;
  };

  explicit Clocks(int ranks)
      : steps_(ranks), clocks_(ranks, std::make_shared<Clock>(divide_up(ranks, kLanes))) {}

  Access next_of(int rank) const { return {rank, steps_[rank]}; }
  void advance(int rank) { ++steps_[rank]; }

  bool knows(int rank, Access access) const {
    return access.rank == rank || std::cmp_greater(entry(*clocks_[rank], access.rank), access.step);
  }
  bool knows_entry(int rank, int peer) const { return knows(rank, {peer, 0}); }

  // Steps between which a rank learns nothing share one clock, or a mesh would need one for each pair.
  Snapshot take_snapshot(int rank) const { return {next_of(rank), clocks_[rank]}; }

  void merge(int rank, const Snapshot& snapshot) {
    if (knows(rank, snapshot.step)) return;
    std::shared_ptr<Clock>& clock = clocks_[rank];
    if (clock.use_count() > 1) clock = std::make_shared<Clock>(*clock);
    std::ranges::transform(*clock, *snapshot.clock, clock->begin(), [](Lanes own, const Lanes& other) {
      for (int lane = 0; lane < kLanes; ++lane) own[lane] = std::max(own[lane], other[lane]);
      return own;
    });
    entry(*clock, snapshot.step.rank) = static_cast<std::int32_t>(snapshot.step.step + 1);
  }

 private:
  static std::int32_t& entry(Clock& clock, int rank) { return clock[rank / kLanes][rank % kLanes]; }

  std::vector<std::uint32_t> steps_;
  std::vector<std::shared_ptr<Clock>> clocks_;
};

}  // namespace tutti::core
