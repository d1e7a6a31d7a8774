// One rank's seat in a segment: its sign of life, and the failure that all ranks share.
#pragma once

#include "shm/roster.hpp"

namespace tutti::core {

// Returns whether it was lower.
bool raise(Counter& counter, std::uint64_t value);

// The first error published is the one that every rank reports. Returns that one.
Error publish_verdict(const Segment& segment, const Error& error);

class Membership : public Roster {
 public:
  // Fills in the card's host and caches.
  Membership(Segment place, const Card& card);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  int rank() const { return rank_; }
  bool inherited() const { return mark_.inherited(); }

  // Counts this rank among those that have joined.
  void announce() const;

  void leave(Presence how) const;
  void note_departure(int rank, Presence how, bool settled) const;
  // For errors outside any call. It fails the communicator.
  void publish_failure(const Error& error) const {
    publish_verdict(segment(), {error.status(), fmt::format("{} failed: {}", name(rank_), error.what())});
  }
  // For a timeout that fails this communicator.
  void blame(int rank) const { raise(member(rank).blamed_until, UINT64_MAX); }
  // For one that does not. A rank that goes on to take part in a collective has come back.
  void blame_while_absent(int rank) const;
  // The process of `rank` has ended.
  void note_end(int rank) const;

  // Finds the ranks whose process has ended. The ranks share this duty, so it is cheap to call often.
  void patrol() const {
    if (segment().header().patrols.is_due()) patrol_now();
  }
  void patrol_now() const;

  // A rank that left in good order may have done so because another failed, so that one is named first.
  std::string fate_with_cause(int rank) const;

 private:
  std::uint64_t lifeline_name(int rank) const { return mix(segment().header().nonce, rank); }
  static void note_exit();

  int rank_;
  ProcessMark mark_;
  // The kernel frees this socket's name when the process ends, however it ends.
  Descriptor lifeline_;
};

}  // namespace tutti::core
