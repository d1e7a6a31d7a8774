// Follows waits from record to record, to the rank at their end or round a circle.
#pragma once

#include <algorithm>
#include <vector>

#include "shm/roster.hpp"

namespace tutti::core {

class WaitChain {
 public:
  // `first` need not have been posted.
  WaitChain(const Roster& roster, const WaitRecord& first);

  // The ranks of this communicator through which it leads, or at which it ends.
  const std::vector<int>& ranks() const { return ranks_; }
  bool is_deadlock() const { return end_.kind == WaitRecord::Kind::deadlock; }
  bool blames(const PeerInfo& peer_info) const {
    return std::ranges::count(end_.culprits, peer_info.process) != 0;
  }

  // All of it, for the ranks of other communicators.
  WaitRecord summary() const;
  // The culprit comes first, and then the ranks in between.
  std::string describe() const;

 private:
  std::string describe(std::span<const Hop> hops) const;

  std::uint64_t communicator_;
  const Vocabulary* words_;
  std::vector<Hop> path_;
  std::vector<int> ranks_;
  WaitRecord end_;
};

}  // namespace tutti::core
