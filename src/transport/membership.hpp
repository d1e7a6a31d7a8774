// One rank's seat in a segment: its sign of life, and the failure that all ranks share.
#pragma once

#include <optional>
#include <string>

#include "base/error.hpp"
#include "transport/segment.hpp"

namespace tutti::core {

// The first error published is the one that every rank reports. Returns that one.
Error publish_verdict(const Segment& segment, const Error& error);
std::optional<Error> read_verdict(const Segment& segment);

class Membership {
 public:
  // Fills in the card's host and caches.
  Membership(Segment segment, const Card& card);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  const Segment& segment() const { return segment_; }
  int rank() const { return rank_; }
  bool inherited() const { return mark_.inherited(); }

  // Counts this rank among those that have joined.
  void announce() const;

  // Of a rank that has joined.
  const Card& card(int rank) const { return member(rank).card; }
  bool is_elsewhere(int rank) const { return card(rank).host != segment_.header().nonce; }

  Presence presence(int rank) const { return member(rank).presence.load(std::memory_order_acquire); }
  bool is_gone(int rank) const { return presence(rank) > Presence::present; }
  bool has_failed(int rank) const {
    return presence(rank) == Presence::vanished || presence(rank) == Presence::aborted;
  }
  // Whether it is gone and its board is final. Of a host that has vanished whole, nothing so exact is known.
  bool is_settled(int rank) const {
    return is_gone(rank) && (!is_elsewhere(rank) || member(rank).settled.load(std::memory_order_acquire));
  }
  void leave(Presence how) const { note_departure(rank_, how, true); }
  void note_departure(int rank, Presence how, bool settled) const;
  // For errors outside any call. It fails the communicator.
  void publish_failure(const Error& error) const {
    publish_verdict(segment_, {error.status(), fmt::format("{} failed: {}", name(rank_), error.what())});
  }
  // The process of `rank` has ended.
  void note_end(int rank) const;

  // Finds the ranks whose process has ended. The ranks share this duty, so it is cheap to call often.
  void patrol() const;

  // "rank 3 (pid 812)", or with several hosts "rank 3 (pid 812 on b)"
  std::string name(int rank) const;
  // "rank 3 (pid 812) was killed or crashed", for a rank that is gone.
  std::string fate(int rank) const;
  // A rank that left in good order may have done so because another failed, so that one is named first.
  std::string fate_with_cause(int rank) const;

 private:
  Member& member(int rank) const { return segment_.header().members[rank]; }
  std::uint64_t lifeline_name(int rank) const { return mix(segment_.header().nonce, rank); }
  static void note_exit();

  Segment segment_;
  int rank_;
  ProcessMark mark_;
  // The kernel frees this socket's name when the process ends, however it ends.
  Descriptor lifeline_;
};

}  // namespace tutti::core
