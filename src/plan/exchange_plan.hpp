// How ranks hand each other whole regions of a window, round after round, as dispatch and combine do.
//
// Each rank has a ring of regions and two counters, of the rounds that it has posted and released. Near ranks
// read them where they lie; a distant rank keeps a mirror of them, which their owner writes through the link.
#pragma once

#include <string>
#include <vector>

#include "plan/topology.hpp"

namespace tutti::core {

// How many rounds a rank may have sent but not received.
inline constexpr int kRoundsInFlight = 2;

struct ExchangeStep {
  enum class Action : std::uint8_t {
    // Wait until `peer` has released the round `lag` rounds before this one.
    acquire,
    // Fill this rank's region.
    write,
    // Start to copy it into the mirror at `peer`.
    forward,
    // Raise the counter that `peer` sees. This rank's own stands for all near ones.
    post,
    // Wait until the link to `peer` has taken all that it was given.
    drain,
    // Wait until `peer` has posted this round.
    wait,
    // Use the regions of all ranks.
    read,
    // Like post.
    release,
  };

  // "wait for rank 2"
  std::string describe() const;

  Action action;
  int peer = 0;
  int lag = 0;
};

// A rank claims a round, sends it and receives it, with any work of its own in between.
struct ExchangePlan {
  // Round k uses region k modulo this.
  int depth = kRoundsInFlight;
  std::vector<ExchangeStep> claim;
  std::vector<ExchangeStep> send;
  std::vector<ExchangeStep> receive;
};

ExchangePlan plan_exchange(const Topology& topology, int rank);

}  // namespace tutti::core
