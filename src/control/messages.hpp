// What the overlay carries, and how it is applied to a host's segment.
#pragma once

#include <compare>
#include "control/connection.hpp"
#include "shm/membership.hpp"

namespace tutti::core {

// The state of one rank.
struct Report {
  static Report on(const Roster& roster, int rank);
  auto operator<=>(const Report&) const = default;

  std::uint64_t calls = 0;
  // Of all those calls, or 0 if the latest one's record is lost.
  std::uint64_t digest = 0;
  std::uint64_t released = 0;
  std::uint64_t voted_in = 0;
  std::uint64_t agreed_in = 0;
  std::uint64_t answered = 0;
  std::uint64_t proposal = 0;
  std::uint64_t blamed_until = 0;
  std::uint64_t watched_until = 0;
  std::uint64_t first_unissued = 0;
  Presence presence = Presence::present;
  // Any byte may come from the network, which a bool cannot hold.
  std::uint8_t exiting = 0;
  std::uint8_t settled = 0;
  std::uint8_t ended = 0;
  std::uint8_t flushing = 0;
  std::uint8_t unused = 0;
  // So many of its latest calls follow in a message, and then the runs of ranks that are in this state.
  std::uint16_t records = 0;
};

struct RankRun {
  std::uint16_t first;
  std::uint16_t count;
};

// For ranks that come in ascending order.
inline void add_to_runs(std::vector<RankRun>& runs, int rank) {
  if (runs.empty() || runs.back().first + runs.back().count != rank)
    runs.push_back({static_cast<std::uint16_t>(rank), 0});
  ++runs.back().count;
}

// Every host reads a ping's answers for all ranks, so a large job asks less often.
constexpr int slowdown_of_pings(int ranks) { return 1 + ranks / 1024; }

// The wait record follows it.
struct WaitRecordHeader {
  std::int64_t rank;
  std::uint64_t version;
};

// Returns whether it was a wait record that this host did not have.
bool apply_message(const Membership& membership, const ControlMessage& message);

}  // namespace tutti::core
