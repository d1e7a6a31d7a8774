// What the overlay carries, and how it is applied to a host's segment.
#pragma once

#include "control/connection.hpp"
#include "shm/membership.hpp"

namespace tutti::core {

// The state of one rank. Its latest calls follow in the message.
struct Report {
  static Report on(const Roster& roster, int rank);
  bool operator==(const Report&) const = default;

  std::uint64_t calls = 0;
  std::uint64_t released = 0;
  std::uint64_t answered = 0;
  std::uint64_t proposal = 0;
  std::uint64_t blamed_until = 0;
  std::uint64_t first_unissued = 0;
  std::int16_t rank = 0;
  Presence presence = Presence::present;
  // Any byte may come from the network, which a bool cannot hold.
  std::uint8_t exiting = 0;
  std::uint8_t settled = 0;
  std::uint8_t ended = 0;
  std::uint8_t watched = 0;
  std::uint8_t flushing = 0;
};

struct Inquiry {
  bool operator==(const Inquiry&) const = default;

  std::uint64_t number = 0;
  std::uint64_t ping = 0;
};

// The wait record follows it.
struct WaitRecordHeader {
  std::int64_t rank;
  std::uint64_t version;
};

void apply_message(const Membership& membership, const ControlMessage& message);

}  // namespace tutti::core
