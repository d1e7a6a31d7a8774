// Finds out who holds up a call, and whether that rank is frozen, late or waiting for another. Any thread may
// use it.
#pragma once

#include "control/network.hpp"
#include "watchdog/flight_recorder.hpp"
#include "watchdog/wait_chain.hpp"

namespace tutti::core {

// What a call knows by itself about its wait.
struct StallCause {
  std::string call;
  // Ascending. If there are none, `lapse` is the whole reason.
  std::vector<int> suspects;
  // It follows "has" or "have": "made no matching call".
  std::string lapse;
  bool is_collective = false;
  // They have entered this very call, so their waits say nothing about who is at fault.
  bool suspects_are_inside = false;
};

struct Finding {
  // For the ranks of this communicator, which can follow it themselves.
  WaitRecord wait_record;
  WaitChain chain;
  // Those of them that are at fault.
  std::vector<int> culprits;
};

class BlameFinder {
 public:
  // How long a rank has to answer a ping.
  static constexpr Seconds kTimeToAnswer{0.3};

  BlameFinder(const RankResources& resources, const FlightRecorder& calls)
      : membership_(*resources.membership), network_(resources.network.get()), calls_(calls) {}

  // Asks every rank for a sign of life, and the other hosts for their calls. Returns its number, or 0 without
  // a network, where nobody answers.
  std::uint64_t begin_ping() const;
  // The same, unless any rank has just done so.
  std::uint64_t recent_ping() const;
  std::vector<int> silent_since(std::uint64_t ping, bool of_neighbours_too = true) const;
  // Brings the records of other hosts up to date. Returns the ranks that have not answered in a moment.
  std::vector<int> ping_all(bool of_neighbours_too) const;
  // Pings the other hosts, and looks at every process of this host.
  std::vector<int> frozen_ranks() const;

  // Of this rank's latest collective. `blocker` is the rank that it waits for, if known.
  StallCause stall_cause_of_collective(int blocker = TUTTI_NO_RANK) const;
  // `wait` is an id for Hop. `frozen` are ascending.
  Finding investigate(const StallCause& stall_cause, std::uint64_t wait, Clock::time_point since,
                      std::vector<int> frozen, bool follows_distant_waits = true) const;

 private:
  void watch(std::span<const int> ranks) const;
  std::string describe_late(const StallCause& stall_cause, std::span<const int> ranks) const;
  std::string describe_frozen(std::span<const int> ranks) const;
  std::vector<int> culprits_of(const WaitChain& chain) const;

  const Membership& membership_;
  Network* network_;
  const FlightRecorder& calls_;
};

}  // namespace tutti::core
