// Brings the ranks of a communicator together. On each host, whoever comes first makes the segment and offers
// it.
#pragma once

#include <functional>
#include <vector>

#include "base/settings.hpp"
#include "bootstrap/unique_id.hpp"
#include "control/network.hpp"

namespace tutti::core {

struct JoinRequest {
  UniqueId unique_id;
  int rank;
  int ranks;
  // The rest is for a communicator that is made from another.
  std::vector<int> world_ranks{};
  // See PeerInfo.
  double share_of_processor = 1;
  Domains domains{};
  int most_threads = kMostThreadsOfARank;
  // Sees the ranks that are late, and throws if one of them will never come. Only a host's leader has
  // first-hand news of other hosts.
  std::function<void(std::span<const int> late, bool is_leader)> inspect_late_ranks{};
  // These see the waits before and after the ranks gather, so that a chain of waits leads through them too.
  std::function<void(int pid)> note_wait_for_leader{};
  std::function<void(int rank)> note_wait_for_link{};
};

// Returns once all ranks have joined.
RankResources join(const JoinRequest& join_request, const Settings& settings);

// Joins all ranks in this process.
std::vector<RankResources> join_all(const UniqueId& unique_id, int ranks, const Settings& settings);

}  // namespace tutti::core
