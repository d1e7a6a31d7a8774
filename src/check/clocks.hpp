// Vector clocks: which steps of other ranks each rank knows to have happened.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "check/trial.hpp"

namespace tutti::core {

class Clocks {
  // Entry r counts the steps of rank r.
  using Clock = std::vector<std::uint32_t>;

 public:
  // What a rank knew when it had done `step`.
  struct Knowledge {
    Access step{};
    std::shared_ptr<const Clock> clock;
  };

  explicit Clocks(int ranks) : clocks_(ranks, Clock(ranks)), snapshots_(ranks) {}

  Access next_of(int rank) const { return {rank, clocks_[rank][rank]}; }
  void advance(int rank) { ++clocks_[rank][rank]; }

  bool knows(int rank, Access access) const {
    return access.rank == rank || clocks_[rank][access.rank] > access.step;
  }
  bool knows_entry(int rank, int peer) const { return knows(rank, {peer, 0}); }

  // Steps between which a rank learns nothing share a snapshot, or a mesh would need one for each pair.
  Knowledge tell(int rank) {
    if (!snapshots_[rank]) snapshots_[rank] = std::make_shared<const Clock>(clocks_[rank]);
    return {next_of(rank), snapshots_[rank]};
  }

  void learn(int rank, const Knowledge& knowledge) {
    if (knows(rank, knowledge.step)) return;
    Clock& clock = clocks_[rank];
    std::transform(clock.begin(), clock.end(), knowledge.clock->begin(), clock.begin(),
                   [](std::uint32_t a, std::uint32_t b) { return std::max(a, b); });
    clock[knowledge.step.rank] = knowledge.step.step + 1;
    snapshots_[rank].reset();
  }

 private:
  std::vector<Clock> clocks_;
  std::vector<std::shared_ptr<const Clock>> snapshots_;
};

}  // namespace tutti::core
